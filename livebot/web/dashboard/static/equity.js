// The chart of balance and equity.

import { Chart } from "./chart.js";
import { byId, show } from "./dom.js";
import { read, reasonFor } from "./session.js";

const chart = new Chart(byId("equity"));
let drawnDays = null;

// Gives the totals over closed trades, which come in the same reply, or null if they are unknown.
export async function refreshEquity() {
  const days = byId("days").value;
  const { equity, profit = null, problem } = await read("history", { days }).catch((error) => ({ problem: reasonFor(error) }));
  show(byId("equity-problem"), problem);
  if (equity && days === byId("days").value) draw(equity, days);
  return profit;
}

function draw(points, days) {
  const [time, balance, equity] = [0, 1, 2].map((column) => points.map((point) => point[column]));
  const series = [
    { label: "Balance", color: "--muted", time, values: balance },
    { label: "Equity", color: "--accent", time, values: equity },
  ];
  chart.setData({ step: 60_000, panes: [{ series }] }, { keepView: days === drawnDays });
  drawnDays = days;
}
