// The whole bot at a glance: its badges, tiles and list of runners.

import { badge, byId, count, duration, element, gain, money, number, percent, show, signed, toneOf } from "./dom.js";

const MOST_RUNNERS = 100;
const MOST_FAULTS = 5;

export const pair = (symbol) => symbol.split(":")[0];

// What needs a person comes first, then what holds money.
export function byUrgency(runners) {
  const rank = (runner) => [runner.uncovered, runner.feed_fault, runner.quantity, runner.entries, true].findIndex(Boolean);
  return [...runners].sort((a, b) => rank(a) - rank(b));
}

export function showHeader({ bot, summary: { faults } }) {
  document.title = `${faults.length ? "⚠ " : ""}${bot.name} · livebot`;
  show(byId("name"), bot.name);
  show(
    byId("badges"),
    badge(bot.mode, bot.mode === "live" ? "warn" : "muted"),
    badge(`${bot.venue}${bot.host ? ` at ${bot.host}` : ""} · ${bot.timeframe}`),
    faults.length ? badge("needs attention", "bad") : badge("healthy", "good"),
  );
  const lines = faults.length > MOST_FAULTS ? [...faults.slice(0, MOST_FAULTS), "And more."] : faults;
  show(byId("faults"), ...lines.map((fault) => element("li", fault)));
}

const tile = (label, value, note, tone = "") =>
  element("div.tile", element("small", label), element(`strong.${tone}`, value), element("small", note));

export function showTiles({ summary, runners, budget }, profit) {
  const having = (field) => runners.filter((runner) => runner[field]).length;
  const [open, bare, stale, halted] = ["quantity", "uncovered", "feed_fault", "halt"].map(having);
  const oldest = Math.max(...runners.map((runner) => runner.feed_age ?? -Infinity));
  const [limit, used] = Object.entries(budget).sort((a, b) => b[1] - a[1])[0] ?? ["nothing sent yet", 0];
  const record = profit?.trades ? `${count(profit.trades, "trade")}, ${percent(profit.wins / profit.trades)} won` : "none yet";
  const cover = bare ? `${bare} uncovered` : open ? "All covered" : "Flat";
  const feeds = stale ? `${stale} stale` : Number.isFinite(oldest) ? "All live" : "Waiting";
  show(
    byId("tiles"),
    tile("Stops", cover, `${open} of ${runners.length} open${halted ? `, ${halted} halted` : ""}`, bare ? "bad" : "good"),
    tile("Feeds", feeds, Number.isFinite(oldest) ? `oldest bar ${duration(oldest)} ago` : "no bar yet", stale ? "bad" : "good"),
    tile("Equity", money(summary.equity), `balance ${money(summary.balance)}`),
    tile("Today", signed(summary.day_result), "since 00:00 UTC", toneOf(summary.day_result)),
    tile("Closed trades", signed(profit?.net_pnl) ?? "–", record, toneOf(profit?.net_pnl)),
    tile("Rate budget used", percent(used), limit, used > 0.8 ? "warn" : ""),
  );
}

export function showRunners(runners, selected) {
  const wanted = byId("filter").value.trim().toUpperCase().replaceAll("/", "");
  const found = byUrgency(runners.filter(({ runner }) => runner.toUpperCase().replaceAll("/", "").includes(wanted)));
  const hidden = found.length - MOST_RUNNERS;
  show(
    byId("runners"),
    ...found.slice(0, MOST_RUNNERS).map((runner) => runnerButton(runner, runner.runner === selected)),
    hidden > 0 && element("p.note.muted", `${number(hidden)} more. Use the filter to find them.`),
    !found.length && element("p.note.muted", "No runners."),
  );
}

function runnerButton(runner, selected) {
  const { quantity, entries } = runner;
  const held = quantity ? `${quantity > 0 ? "long" : "short"} ${number(Math.abs(quantity))}` : "flat";
  return element(
    "button.runner",
    { "data-runner": runner.runner, "aria-pressed": selected },
    element("span", element("b", pair(runner.symbol)), " ", element("small", runner.direction)),
    quantity ? gain(runner.pnl) : element("span.muted", number(runner.price)),
    element("small", held, entries > 0 && ` · ${entries} waiting`),
    element(
      "span.row",
      Boolean(runner.feed_fault) && badge("stale", "bad"),
      runner.halt ? badge("halted", "warn") : Boolean(runner.blocked) && badge("blocked", "warn"),
      runner.uncovered ? badge("no stop", "bad") : quantity !== 0 && badge("covered", "good"),
    ),
  );
}
