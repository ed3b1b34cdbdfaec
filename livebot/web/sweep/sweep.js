// Fills a sweep's report page from its embedded data.

import { Timeline } from "../chart/timeline.js";
import { byId, fact, fillTable } from "../report/dom.js";
import { showEquity } from "../report/equity.js";
import { unpackJson } from "../report/unpack.js";
import { showHeading, showVerdict } from "../report/verdict.js";
import { showHeatMap } from "./heatmap.js";

async function showWalkForward(report, curves) {
  for (const section of document.querySelectorAll(".walking")) section.hidden = false;
  byId("results-title").textContent = "Windows";
  byId("summary").append(...report.summary.map((pair) => fact(...pair)));
  await showEquity(curves, report.step, new Timeline());
}

async function main() {
  const { text, curves } = JSON.parse(byId("data").textContent);
  const report = await unpackJson(text);
  showHeading(report);
  document.title = `Sweep: ${report.title}`;
  showVerdict(report.verdict);
  showHeatMap(report);
  fillTable(byId("results"), report.table);
  if (curves) await showWalkForward(report, curves);
  document.body.ariaBusy = "false";
}

main();
