// The whole bot at a glance: its title, badges and tiles. What the bot has not read is "Unknown", never a zero.

import { badge, byId, count, duration, element, money, percent, show, signed, toneOf } from "./dom.js";

const MOST_FAULTS = 5;

const having = (runners, field) => runners.filter((runner) => runner[field]).length;
const knowsPositions = ({ connected, summary, runners }) => connected && !summary.outage && !having(runners, "unknown");

// All that is not as it should be, the gravest first, each as its words and its tone.
function concerns({ summary, runners }) {
  const share = (field, state) => {
    const some = having(runners, field);
    return some > 0 && (some === runners.length ? state : `${some} ${state}`);
  };
  return [
    [share("uncovered", "without a stop"), "bad"],
    [summary.outage && "exchange unreachable", "bad"],
    [summary.loss_limit_reached && "daily loss limit", "bad"],
    [summary.faults.length > 0 && "needs attention", "bad"],
    [share("halt", "halted"), "warn"],
    [share("finishing", "finishing"), "warn"],
  ].filter(([text]) => text);
}

export function showHeader(overview, { answering = true } = {}) {
  const { bot, summary } = overview;
  const found = answering ? concerns(overview) : [["no answer", "bad"]];
  document.title = `${found.length ? `⚠ ${found[0][0]} · ` : ""}${bot.name} · livebot`;
  show(byId("name"), bot.name);
  show(
    byId("badges"),
    badge(bot.mode, bot.mode === "live" ? "warn" : "muted"),
    badge(`${bot.venue}${bot.host ? ` at ${bot.host}` : ""} · ${bot.timeframe}`),
    ...(found.length ? found : [["healthy", "good"]]).map((concern) => badge(...concern)),
  );
  const faults = summary.faults.length || !summary.outage ? summary.faults : [summary.outage];
  const lines = faults.length > MOST_FAULTS ? [...faults.slice(0, MOST_FAULTS), "And more."] : faults;
  show(byId("faults"), ...lines.map((fault) => element("li", fault)));
}

const tile = (label, value, note, tone = "") =>
  element("div.tile", element("small", label), element(`strong.${tone}`, value), element("small", note));
const unknown = (label, note) => tile(label, "Unknown", note, "warn");

export function showTiles(overview, profit) {
  show(byId("tiles"), stopsTile(overview), feedsTile(overview), ...moneyTiles(overview), tradesTile(profit), budgetTile(overview));
}

function stopsTile(overview) {
  const { runners, summary } = overview;
  const [open, bare] = [having(runners, "quantity"), having(runners, "uncovered")];
  const note = `${open} of ${runners.length} open`;
  if (!knowsPositions(overview)) return unknown("Stops", summary.ready || open ? `last seen: ${note}` : "not read yet");
  return tile("Stops", bare ? `${bare} uncovered` : open ? "All covered" : "Flat", note, bare ? "bad" : "good");
}

function feedsTile({ runners, summary }) {
  const stale = having(runners, "feed_fault");
  const oldest = Math.max(...runners.map((runner) => runner.feed_age ?? -Infinity));
  const note = Number.isFinite(oldest) ? `oldest bar ${duration(oldest)} ago` : "no bar yet";
  if (stale) return tile("Feeds", `${stale} stale`, note, "bad");
  if (summary.outage) return unknown("Feeds", note);
  return summary.ready && Number.isFinite(oldest) ? tile("Feeds", "All live", note, "good") : tile("Feeds", "Waiting", note, "warn");
}

function moneyTiles({ summary }) {
  if (!summary.balance_read) return ["Equity", "Today", "Margin used"].map((label) => unknown(label, "not read yet"));
  const [old, used] = [summary.outage && "as last seen", summary.margin_used_pct];
  return [
    tile("Equity", money(summary.equity), old || `balance ${money(summary.balance)}`, old ? "muted" : ""),
    tile("Today", signed(summary.day_result), old || "since 00:00 UTC", old ? "muted" : toneOf(summary.day_result)),
    tile("Margin used", used == null ? "–" : percent(used / 100), old || `${money(summary.free_margin)} free`, used > 80 ? "warn" : ""),
  ];
}

function tradesTile(profit) {
  if (!profit) return unknown("Closed trades", "the journal has not been read");
  const note = `${count(profit.trades, "trade")}, fees ${money(profit.commission)}, funding ${signed(profit.funding)}`;
  return tile("Closed trades", signed(profit.net_pnl), profit.trades ? note : "none yet", toneOf(profit.net_pnl));
}

function budgetTile({ budget }) {
  const [limit, used] = Object.entries(budget).sort((a, b) => b[1] - a[1])[0] ?? ["nothing sent yet", null];
  return tile("Rate budget used", percent(used) ?? "–", limit, used > 0.8 ? "warn" : "");
}
