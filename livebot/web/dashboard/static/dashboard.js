// Keeps the page current, and hands each press to the part that it is for.

import { give, ignoreDoubleTap, toast } from "./commands.js";
import { openCycle } from "./cycle.js";
import { byId, moment, show } from "./dom.js";
import { refreshEquity } from "./equity.js";
import { chooseLog, refreshLog, showTabs, turnPage } from "./logs.js";
import { showHeader, showTiles } from "./overview.js";
import { refreshRunner } from "./runner.js";
import { firstRunner, showRunners, sortAgain } from "./runners.js";
import { askForToken, isSignedIn, read, reasonFor, signIn, signOut, takeTokenFromAddress } from "./session.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 15_000;
const HISTORY_MS = 4000;

const main = document.querySelector("main");
const page = { overview: null, profit: null, historyDue: 0, heardAt: null, chosen: null, shown: null };
let wake = () => {};
let hurried = false;

function refreshNow() {
  page.historyDue = 0;
  hurried = true;
  wake();
}

async function refresh() {
  const overview = (page.overview = await read("overview"));
  page.heardAt = Date.now();
  byId("login").hidden = byId("offline").hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  if (!overview.runners.some(({ runner }) => runner === page.chosen)) page.chosen = firstRunner(overview.runners);
  showOverview();

  const withHistory = Date.now() >= page.historyDue;
  if (withHistory) {
    page.historyDue = Date.now() + HISTORY_MS;
    refreshLog(); // a slow journal must not hold up the positions
    refreshEquity().then((profit) => showTiles(page.overview, (page.profit = profit)));
  }
  byId("detail").hidden = !page.chosen;
  if (page.chosen) page.shown = await refreshRunner(page.chosen, overview, withHistory);
}

// All that can be seen of a tab in the background.
async function refreshTitle() {
  showHeader(await read("overview"));
}

function showOverview() {
  showHeader(page.overview);
  showTiles(page.overview, page.profit);
  showRunners(page.overview, page.chosen);
  showTabs(page.overview);
}

// Old figures must never pass for current ones.
function showOffline(error) {
  if (!isSignedIn()) return;
  const since = page.heardAt ? ` These figures are from ${moment(page.heardAt)} UTC.` : "";
  show(byId("offline"), `${reasonFor(error)}${since}`);
  byId("offline").hidden = false;
  main.classList.add("stale");
  document.title = "⚠ no answer · livebot";
  if (page.overview) showHeader(page.overview, { answering: false });
}

function choose(runner) {
  page.chosen = runner;
  ignoreDoubleTap();
  if (byId("detail").offsetTop > byId("fleet").offsetTop) byId("detail").scrollIntoView(); // as on a phone
}

async function press(button) {
  const { action, position, runner, log, turn, cycle } = button.dataset;
  // The buttons act on the runner that is shown, not on one that is loading.
  const target = { runner: button.closest("#detail") && page.shown, position, bot: page.overview.bot };
  if (action && (target.runner || button.closest("header"))) await give(action, target);
  if (cycle) openCycle((await read(`cycles/${cycle}`)).cycle);
  if (runner) choose(runner);
  if (log) chooseLog(log);
  if (turn) turnPage(turn);
  if (button.id === "sort") sortAgain();
  if (button.id === "sign-out") return signOut();
  showOverview();
  refreshNow();
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) press(button).catch((error) => toast(reasonFor(error), "bad"));
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value);
  event.target.reset();
  refreshNow();
});
byId("filter").addEventListener("input", () => {
  sortAgain();
  showOverview();
});
byId("days").addEventListener("change", refreshNow);
byId("toast").addEventListener("click", () => (byId("toast").hidden = true));
document.addEventListener("visibilitychange", refreshNow);
addEventListener("hashchange", takeTokenFromAddress);

takeTokenFromAddress();
if (!isSignedIn()) askForToken("");
for (;;) {
  hurried = false;
  if (isSignedIn()) await (document.hidden ? refreshTitle() : refresh()).catch(showOffline);
  if (!hurried) await new Promise((resolve) => setTimeout((wake = resolve), document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}
