// What has happened, a page at a time: trades, results, events, alerts and a model's decisions.

import { state } from "./cycle.js";
import { badge, byId, element, gain, moment, money, number, prose, runnerName, show, signed, table } from "./dom.js";
import { results } from "./results.js";
import { read, reasonFor } from "./session.js";

const DAY_MS = 86_400_000;
const SUMMING_TIMEOUT_MS = 60_000;
const PATHS = { Trades: "log/trades", Results: "results", Events: "log/events", Alerts: "log/alerts", Decisions: "log/cycles" };

// `pages` holds the query of each page from the second to the one that is shown.
let view = { name: "Trades", pages: [] };

const LOGS = {
  Trades: ({ rows }) =>
    table(rows, {
      "Closed (UTC)": ({ trade }) => moment(trade.exit_time),
      Net: ({ trade }) => gain(trade.net_pnl),
      Runner: ({ runner }) => runnerName(runner),
      "Size (USD)": ({ trade }) => `${trade.side} ${money(trade.size_usd)}`,
      Entry: ({ trade }) => number(trade.entry_price),
      Exit: ({ trade }) => number(trade.exit_price),
      Fees: ({ trade }) => money(trade.commission),
      Funding: ({ trade }) => signed(trade.funding),
      Reason: ({ trade }) => trade.exit_reason,
    }, "No closed trades."),
  Results: results,
  Events: ({ rows }) =>
    table(rows, {
      "Time (UTC)": (event) => moment(event.time),
      Runner: (event) => runnerName(event.runner),
      Event: (event) => event.type,
      Detail: (event) => prose(event.detail),
    }, "No events."),
  Alerts: ({ rows }) =>
    table(rows, {
      "Time (UTC)": (alert) => moment(alert.time),
      Kind: (alert) => badge(alert.kind, "warn"),
      Runner: (alert) => runnerName(alert.runner),
      Message: (alert) => element("span", prose(alert.message), alert.command && element("code.prose.muted", alert.command)),
    }, "No alerts."),
  Decisions: ({ rows }) =>
    table(rows, {
      Cycle: (cycle) => element("button", { "data-cycle": cycle.number }, `#${cycle.number}`),
      "Time (UTC)": (cycle) => moment(cycle.time),
      State: (cycle) => state(cycle.state),
      Decisions: (cycle) => prose(cycle.error || cycle.decisions.map((d) => `${d.action} ${d.symbol}: ${d.result}${d.why && ` (${d.why})`}`).join("\n")),
      Tokens: (cycle) => number(cycle.input_tokens + cycle.output_tokens),
    }, "No decisions."),
};

export function showTabs({ bot, recent_alerts: recent }) {
  const names = Object.keys(LOGS).filter((name) => name !== "Decisions" || bot.has_model);
  const tab = (name) =>
    element(
      "button",
      { "data-log": name, "aria-pressed": name === view.name },
      `${name} `,
      name === "Alerts" && recent > 0 && badge(recent, "warn"),
    );
  show(byId("tabs"), ...names.map(tab));
}

export function chooseLog(name, pages = []) {
  view = { name, pages };
  show(byId("log"), element("p.note.muted", "Reading…"));
  byId("log").scrollTop = 0;
  byId("older").disabled = byId("newer").disabled = true;
  refreshLog();
}

export function turnPage(way) {
  chooseLog(view.name, way === "older" ? [...view.pages, view.older] : view.pages.slice(0, -1));
}

export async function refreshLog() {
  const asked = view;
  if (asked.reading) return;
  asked.reading = true;
  const query = { ...chosenDays(), ...asked.pages.at(-1) };
  const reply = await read(PATHS[asked.name], query, SUMMING_TIMEOUT_MS).catch((error) => ({ problem: reasonFor(error) }));
  Object.assign(asked, { reading: false, older: reply.older });
  if (asked !== view) return;
  const problem = reply.problem ?? reply.note;
  show(byId("log"), problem && element("p.note.bad", problem), !reply.problem && LOGS[asked.name](reply));
  byId("older").disabled = !asked.older;
  byId("newer").disabled = !asked.pages.length;
}

// Both days are included.
function chosenDays() {
  const [first, last] = [byId("first-day").valueAsNumber, byId("last-day").valueAsNumber];
  return { ...(first > 0 && { since: first }), ...(last > 0 && { until: last + DAY_MS }) };
}

for (const id of ["first-day", "last-day"]) byId(id).addEventListener("change", () => chooseLog(view.name));
