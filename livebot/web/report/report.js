// Fills the report page from its embedded data.

import { Timeline } from "../chart/timeline.js";
import { byId } from "./dom.js";
import { showEquity } from "./equity.js";
import { showFigures } from "./figures.js";
import { showTrades } from "./picking.js";
import { unpackJson } from "./unpack.js";
import { showHeading, showVerdict } from "./verdict.js";

async function main() {
  const { text, curves, markets } = JSON.parse(byId("data").textContent);
  byId("data").remove();
  const report = await unpackJson(text);
  const { mae_pct: mae, mfe_pct: mfe } = report.excursions;
  report.trades.forEach((trade, index) =>
    Object.assign(trade, { number: index + 1, mae: mae[index], mfe: mfe[index] }),
  );
  showHeading(report);
  showVerdict(report.verdict);
  showFigures(report);

  const timeline = new Timeline();
  for (const button of document.querySelectorAll(".show-all")) button.onclick = () => timeline.show();
  await showEquity(curves, report.step, timeline);
  await showTrades(report, markets, timeline);
  timeline.show();
  document.body.ariaBusy = "false";
}

main();
