// One runner: its chart, its positions and its orders.

import { refreshCandles } from "./candles.js";
import { badge, byId, element, gain, number, pair, prose, show, table, words } from "./dom.js";
import { read } from "./session.js";

// Gives the status that is now shown.
export async function refreshRunner(name, { bot, summary }, withHistory) {
  const detail = await read("runner", { name });
  const { status } = detail;
  const known = status.reconciled && !summary.outage;
  show(byId("runner-name"), `${pair(status.symbol)} ${status.direction} `, element("span.muted", number(status.price)));
  refreshCandles(detail, { step: bot.step, live: known && !status.feed_fault, withHistory });
  show(byId("book"), ...notes(status, known), positions(status, known), orders(status));
  return status;
}

function notes(status, known) {
  const note = (tone, label, text) => text && element(`p.note.${tone}`, `${label}: ${text}`);
  const figures = Object.entries(status.figures).map(([name, value]) => [name, typeof value === "number" ? number(value) : value]);
  return [
    note("warn", "Unknown", !known && "the exchange cannot be read. Below is only what was last seen."),
    note("bad", "Without a stop", status.uncovered && number(status.uncovered)),
    note("bad", "Feed", status.feed_fault),
    note("warn", "Entries are halted", status.halt),
    note("warn", "Finishing", status.finishing && "it pauses once its positions have ended."),
    note("warn", "Entries wait", status.blocked),
    note("muted", "Strategy", [status.reason, ...figures.map((figure) => figure.join(" "))].filter(Boolean).join(" · ")),
  ];
}

const positions = (status, known) =>
  table(status.positions, {
    Position: (held) => element("span", `${held.side} ${number(held.quantity)} `, remark(held)),
    Profit: (held) => gain(held.pnl),
    Entry: (held) => number(held.entry_price),
    Stop: (held) => level(held, "stop", held.stop_loss),
    "Take profit": (held) => level(held, "take_profit", held.take_profit),
    Liquidation: () => number(status.liquidation_price),
    Tag: (held) => held.tag,
    Action: (held) => (held.foreign ? null : element("button", { "data-action": "close", "data-position": held.id }, `Close ${held.id}`)),
  }, known && "No position.");

const orders = (status) =>
  table(status.orders, {
    Order: (order) => `${order.ahead ? "stop ahead of its entry" : words(order.role)}: ${order.side} ${number(order.quantity)}`,
    Price: (order) => number(order.price) ?? "market",
    Filled: (order) => number(order.filled),
    State: (order) => (order.state === "held" ? prose(`held in the bot: ${order.held_because}`) : words(order.state)),
  });

function level({ watched }, role, price) {
  return watched.includes(role) ? element("span", `${number(price)} `, badge("bot only", "warn")) : number(price);
}

function remark({ foreign, closing }) {
  return foreign ? badge("not this bot's", "bad") : closing ? badge("closing", "warn") : null;
}
