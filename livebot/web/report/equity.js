// The chart of equity, beside buy-and-hold, and of its drawdown.

import { Chart } from "../chart/chart.js";
import { byId } from "./dom.js";
import { unpackColumns } from "./unpack.js";

export async function showEquity(packed, step, timeline) {
  const { time, equity, held, drawdown } = await unpackColumns(packed);
  const lines = [
    { label: "Buy and hold", color: "--muted", time, values: held },
    { label: "Equity", color: "--accent", time, values: equity, thickness: 1.75 },
  ];
  const panes = [
    { weight: 3, series: lines },
    { series: [{ label: "Drawdown %", color: "--down", style: "area", time, values: drawdown }] },
  ];
  new Chart(byId("equity"), { timeline }).setData({ step, panes });
}
