// A runner's chart: its candles, levels and trades. Panning back reads older ones from the journal.

import { Chart, tradeMarkers } from "./chart.js";
import { byId, number, show, words } from "./dom.js";
import { read, reasonFor } from "./session.js";

const COLORS = { entry: "--accent", stop: "--down", take_profit: "--up", limit_exit: "--up", close: "--warn" };
const PIXELS_PER_BAR = 8;

const chart = new Chart(byId("candles"), { loadOlder: (until) => plot.complete || readJournal(plot, { until }) });
let plot = {};

export function refreshCandles({ status, bars, forming }, { step, live, withHistory }) {
  // After a long time in the background, what was gathered no longer joins up with the newest bars.
  const afresh = plot.status?.runner !== status.runner || (bars.length > 0 && !plot.bars.has(bars[0][0]));
  if (afresh) plot = { bars: new Map(), trades: [] };
  Object.assign(plot, { status, step, forming: live && forming, price: live ? status.price : undefined });
  for (const bar of bars) plot.bars.set(bar[0], bar);
  draw();
  if (afresh || withHistory) readJournal(plot, {});
}

async function readJournal(asked, span) {
  const reply = await read("chart", { runner: asked.status.runner, ...span }).catch((error) => ({ problem: reasonFor(error) }));
  if (asked !== plot) return;
  show(byId("candles-problem"), reply.problem && `Trades and older bars are missing. ${reply.problem}`);
  if (reply.problem) return;
  const { bars, trades, since, until } = reply;
  for (const bar of bars) plot.bars.set(bar[0], bar);
  plot.trades = [...plot.trades.filter(({ exit_time }) => exit_time < since || exit_time >= until), ...trades];
  plot.complete ||= "until" in span && !bars.length;
  draw();
}

function draw() {
  const { status, step, forming, price } = plot;
  const closed = [...plot.bars.values()].sort((a, b) => a[0] - b[0]);
  const isForming = Boolean(forming) && !plot.bars.has(forming[0]);
  const rows = isForming ? [...closed, forming] : closed;
  const [time, open, high, low, close] = [0, 1, 2, 3, 4].map((column) => rows.map((bar) => bar[column]));
  const candles = { time, open, high, low, close, forming: isForming };
  const markers = tradeMarkers([...status.positions, ...plot.trades], step);
  chart.setData({ step, panes: [{ candles, price, markers, levels: levels(status) }] }, { keepView: plot.framed });
  if (plot.framed || !rows.length) return;
  const end = time.at(-1) + 2 * step;
  chart.show(end - (byId("candles").clientWidth / PIXELS_PER_BAR) * step, end);
  plot.framed = true;
}

// Orders are drawn as the exchange holds them, so a stop that is only wished for does not look like cover.
function levels({ positions, orders, quantity }) {
  const lines = orders.filter((order) => order.price).map(({ price, state, role, side, quantity, filled, ahead }) => ({
    price,
    color: ["open", "changing"].includes(state) ? COLORS[role] : "--muted",
    label: `${role === "entry" ? side : words(role)} ${number(quantity - filled)}${state === "held" ? " (held)" : ahead ? " (ahead)" : ""}`,
  }));
  const size = positions.reduce((sum, held) => sum + held.quantity, 0);
  if (size) {
    const price = positions.reduce((sum, held) => sum + held.entry_price * held.quantity, 0) / size;
    lines.push({ price, color: "--text", label: `${quantity < 0 ? "short" : "long"} ${number(size)}` });
  }
  return lines;
}
