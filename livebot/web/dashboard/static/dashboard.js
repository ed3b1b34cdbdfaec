// Signs in, keeps the page current while it is visible, and sends the buttons' commands.

import { byId, moment, show } from "./dom.js";
import { openCycle, showEquity, showLog } from "./history.js";
import { byUrgency, showHeader, showRunners, showTiles } from "./overview.js";
import { showRunner } from "./runner.js";

const POLL_MS = 1000;
const HISTORY_MS = 4000;
const READ_TIMEOUT_MS = 8000;

const main = document.querySelector("main");
const page = { overview: null, history: {}, historyDue: 0, heardAt: null, runner: null, log: "Trades" };
let wake = () => {};
let hurried = false;
let toastTimer;

class Refused extends Error {}

async function ask(path, options = { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }) {
  const headers = { Authorization: `Bearer ${encodeToken(sessionStorage.token)}` };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.status === 401) signOut("That is not this bot's token.");
  if (!response.ok) throw new Refused(await response.text());
  return options.method ? response.text() : response.json();
}

// A header cannot carry other characters, and no token has them.
const encodeToken = (token = "") => token.replace(/[^ -~]/g, "?");

function signOut(problem) {
  sessionStorage.removeItem("token");
  show(byId("login-problem"), problem);
  byId("login").hidden = false;
  main.hidden = byId("offline").hidden = true;
}

function signIn(token) {
  sessionStorage.token = token.trim();
  refreshNow();
}

function refreshNow() {
  page.historyDue = 0;
  hurried = true;
  wake();
}

async function refresh() {
  const overview = (page.overview = await ask("overview"));
  page.heardAt = Date.now();
  byId("login").hidden = byId("offline").hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  if (!overview.runners.some(({ runner }) => runner === page.runner)) page.runner = byUrgency(overview.runners)[0]?.runner;
  showOverview();

  const runner = page.runner ?? "";
  if (Date.now() >= page.historyDue) {
    page.historyDue = Date.now() + HISTORY_MS;
    const query = new URLSearchParams({ runner, days: byId("days").value });
    page.history = await ask(`history?${query}`).catch((error) => ({ problem: error.message }));
    showEquity(page.history.equity ?? []);
    showOverview();
  }
  byId("detail").hidden = !runner;
  if (!runner) return;
  const detail = await ask(`runner?${new URLSearchParams({ name: runner })}`);
  const trades = (page.history.runner_trades ?? []).filter((entry) => entry.runner === runner).map(({ trade }) => trade);
  showRunner(detail, trades, overview.bot.timeframe);
  byId("detail").dataset.symbol = detail.status.symbol; // the buttons act on what is shown, not on what is loading
}

function showOverview() {
  showHeader(page.overview);
  showTiles(page.overview, page.history.profit);
  showRunners(page.overview.runners, page.runner);
  showLog(page.log, page.overview, page.history);
}

// Old figures must never pass for current ones.
function showOffline(error) {
  if (!sessionStorage.token) return;
  const since = page.heardAt ? ` These figures are from ${moment(page.heardAt)} UTC.` : "";
  show(byId("offline"), `${error instanceof Refused ? error.message : "The bot does not answer."}${since}`);
  byId("offline").hidden = false;
  main.classList.add("stale");
}

function toast(text, tone) {
  clearTimeout(toastTimer);
  Object.assign(byId("toast"), { textContent: text, className: tone, hidden: false });
  if (tone === "good") toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}

function confirmed(title) {
  const dialog = byId("confirm");
  show(byId("confirm-title"), title);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function act(button) {
  const { action } = button.dataset;
  const symbol = button.closest("#detail") ? byId("detail").dataset.symbol : null;
  if (action === "flatten") {
    if (!(await confirmed(`Flatten ${symbol ?? `every symbol of ${page.overview.bot.name}`}?`))) return;
    toast("Flattening…", "warn");
  }
  toast(await ask(action, { method: "POST", body: JSON.stringify({ symbol }) }), "good");
  refreshNow();
}

async function press(button) {
  const { action, runner, log, cycle } = button.dataset;
  if (action) await act(button);
  if (cycle) openCycle((await ask(`cycles/${cycle}`)).cycle);
  if (runner || log) {
    Object.assign(page, runner ? { runner } : { log });
    showOverview();
    refreshNow();
  }
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  signIn(decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", location.pathname);
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const unanswered = "The bot did not answer, so this may not have been done.";
  if (button) press(button).catch((error) => toast(error instanceof Refused ? error.message : unanswered, "bad"));
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value);
});
byId("filter").addEventListener("input", showOverview);
byId("days").addEventListener("change", refreshNow);
byId("toast").addEventListener("click", () => (byId("toast").hidden = true));
document.addEventListener("visibilitychange", refreshNow);
addEventListener("hashchange", takeTokenFromAddress);

takeTokenFromAddress();
if (!sessionStorage.token) signOut("");
for (;;) {
  hurried = false;
  if (sessionStorage.token && !document.hidden) await refresh().catch(showOffline);
  if (!hurried) await new Promise((resolve) => setTimeout((wake = resolve), POLL_MS));
}
