// Sends the buttons' commands. Whatever can lead to a trade asks first.

import { byId, element, runnerName, show } from "./dom.js";
import { post, reasonFor, Refused } from "./session.js";

const DOUBLE_TAP_MS = 800;
const LISTING_TIMEOUT_MS = 3000;
const QUESTIONS = {
  flatten: {
    title: (subject) => `Flatten ${subject}?`,
    meaning: "This cancels entries, closes at the market, and halts until you resume. It closes:",
    answers: ["Keep", "Flatten now"],
  },
  close: {
    title: (subject) => `Close a position of ${subject}?`,
    meaning: "The bot trades on afterwards. This closes at the market:",
    answers: ["Keep", "Close now"],
  },
  resume: {
    title: (subject) => `Resume ${subject}?`,
    meaning: "The strategy may open positions at once. This lifts:",
    answers: ["Cancel", "Resume now"],
  },
};

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let toastTimer;

// `runner` is left out for the whole bot.
export async function give(action, { runner, position, bot }) {
  const command = { action, symbol: runner?.symbol ?? null, direction: runner?.direction, position };
  const subject = runner ? runnerName(runner.runner) : `every symbol of ${bot.name}`;
  if (action in QUESTIONS && !(await confirmed(command, subject))) return;
  toast("Waiting for the exchange…", "warn");
  try {
    toast((await post("command", command)).message, "good");
  } catch (error) {
    toast(error instanceof Refused ? error.message : "The bot did not answer, so this may not have been done.", "bad");
  }
}

// For when the page has moved, and the second half of a double tap would land on a button.
export async function ignoreDoubleTap() {
  const groups = document.querySelectorAll("fieldset.actions");
  for (const group of groups) group.disabled = true;
  await pause(DOUBLE_TAP_MS);
  for (const group of groups) group.disabled = false;
}

export function toast(text, tone) {
  clearTimeout(toastTimer);
  Object.assign(byId("toast"), { textContent: text, className: tone, hidden: false });
  if (tone === "good") toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}

// Its buttons stay off until the list has been there for longer than a double tap takes.
async function confirmed(command, subject) {
  const { title, meaning, answers } = QUESTIONS[command.action];
  const [no, yes] = ["no", "yes"].map((value, index) => element("button", { value, disabled: "" }, answers[index]));
  const list = element("ul", element("li.muted", "Asking the bot…"));
  const dialog = byId("confirm");
  yes.classList.add("danger");
  show(byId("confirm-title"), title(subject));
  byId("confirm-body").replaceChildren(element("p", meaning), list, element("div.row", no, yes));
  dialog.returnValue = "";
  dialog.showModal();
  const closed = new Promise((resolve) => (dialog.onclose = resolve));
  consequences(command).then(async (lines) => {
    show(list, ...lines.map((line) => element("li", line)));
    await pause(DOUBLE_TAP_MS);
    no.disabled = yes.disabled = false;
    no.focus();
  });
  await closed;
  ignoreDoubleTap();
  return dialog.returnValue === "yes";
}

const consequences = (command) =>
  post("consequences", command, LISTING_TIMEOUT_MS).then(
    ({ lines }) => lines,
    (error) => [`Unknown. ${reasonFor(error)}`],
  );
