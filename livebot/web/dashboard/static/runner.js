// One runner: its candles with the position, ladder and stop, and its book.

import { Chart } from "./chart.js";
import { badge, byId, element, gain, number, show, table } from "./dom.js";
import { pair } from "./overview.js";

const STEP_MS = { m: 60_000, h: 3_600_000, d: 86_400_000 };
const COLORS = { entry: "--accent", stop: "--down", take_profit: "--up", close: "--warn" };
const PIXELS_PER_BAR = 8;

const chart = new Chart(byId("candles"));
let drawn = { runner: null, bars: 0 };

const words = (name) => name.replaceAll("_", " ");

export function showRunner({ status, bars }, trades, timeframe) {
  show(byId("runner-name"), `${pair(status.symbol)} ${status.direction} `, element("span.muted", number(status.price)));
  draw(status, bars, trades, parseInt(timeframe) * STEP_MS[timeframe.at(-1)]);
  const note = (tone, label, text) => text && element(`p.note.${tone}`, `${label}: ${text}`);
  const figures = Object.entries(status.figures).map(([name, value]) => [name, typeof value === "number" ? number(value) : value]);
  show(
    byId("book"),
    note("bad", "Without a stop", status.uncovered && number(status.uncovered)),
    note("bad", "Feed", status.feed_fault),
    note("warn", "Entries are halted", status.halt),
    note("warn", "Entries wait", status.blocked),
    note("muted", "Strategy", [status.reason, ...figures.map((figure) => figure.join(" "))].filter(Boolean).join(" · ")),
    table(status.positions, {
      Position: (held) => element("span", `${held.side} ${number(held.quantity)} `, remark(held)),
      Profit: (held) => gain(held.pnl),
      Entry: (held) => number(held.entry_price),
      Stop: (held) => level(held, "stop", held.stop_loss),
      "Take profit": (held) => level(held, "take_profit", held.take_profit),
      Tag: (held) => held.tag,
    }, "No position."),
    table(status.orders, {
      Order: (order) => `${words(order.role)}: ${order.side} ${number(order.quantity)}`,
      Price: (order) => number(order.price) ?? "market",
      Filled: (order) => number(order.filled),
      State: (order) => words(order.state),
    }),
  );
}

function level({ watched }, role, price) {
  return watched.includes(role) ? element("span", `${number(price)} `, badge("bot only", "warn")) : number(price);
}

function remark({ foreign, closing }) {
  return foreign ? badge("not this bot's", "bad") : closing ? badge("closing", "warn") : null;
}

function draw(status, bars, trades, step) {
  const [time, open, high, low, close] = [0, 1, 2, 3, 4].map((column) => bars.map((bar) => bar[column]));
  const pane = { candles: { time, open, high, low, close }, levels: levels(status), markers: markers(status, trades, step) };
  const sameView = drawn.runner === status.runner && drawn.bars > 0;
  chart.setData({ step, panes: [pane] }, { keepView: sameView });
  if (!sameView && bars.length) {
    const end = time.at(-1) + step;
    chart.show(end - (byId("candles").clientWidth / PIXELS_PER_BAR) * step, end);
  }
  drawn = { runner: status.runner, bars: bars.length };
}

// Orders are drawn as the exchange holds them, so a stop that is only wished for does not look like cover.
function levels({ positions, orders, quantity }) {
  const lines = orders.filter((order) => order.price).map((order) => ({
    price: order.price,
    color: ["open", "changing"].includes(order.state) ? COLORS[order.role] : "--muted",
    label: `${order.role === "entry" ? order.side : words(order.role)} ${number(order.quantity - order.filled)}`,
  }));
  const size = positions.reduce((sum, held) => sum + held.quantity, 0);
  if (size) {
    const price = positions.reduce((sum, held) => sum + held.entry_price * held.quantity, 0) / size;
    lines.push({ price, color: "--text", label: `${quantity < 0 ? "short" : "long"} ${number(size)}` });
  }
  return lines;
}

function markers({ positions }, trades, step) {
  const at = (time, price) => ({ time: time - (time % step), price });
  const entry = ({ entry_time, entry_price }) => at(entry_time, entry_price);
  const entries = [...positions, ...trades].map((held) => ({
    ...entry(held),
    color: "--accent",
    shape: held.side === "long" ? "up" : "down",
  }));
  const exits = trades.map((trade) => ({
    ...at(trade.exit_time, trade.exit_price),
    color: trade.net_pnl < 0 ? "--down" : "--up",
    shape: "dot",
    from: entry(trade),
  }));
  return [...entries, ...exits].sort((a, b) => a.time - b.time);
}
