// Keeps the chart, the table and the line above the chart on the same picked trade.

import { tradeColumns } from "./columns.js";
import { byId, fact, toneOf } from "./dom.js";
import { MarketChart } from "./market.js";
import { TradeTable } from "./trades.js";

export function showTrades(report, markets, timeline) {
  const columns = tradeColumns(report.columns, report.trades);
  const chart = new MarketChart(markets, report, timeline, mark);
  const table = new TradeTable(report.trades, columns, goTo);

  function mark(trade) {
    byId("picked").hidden = !trade;
    table.mark(trade);
    if (trade) describe(trade);
    return chart.mark(trade);
  }

  async function goTo(trade) {
    await mark(trade);
    chart.zoomTo(trade);
    byId("market").scrollIntoView({ block: "nearest" });
  }

  function describe(trade) {
    const brief = ({ label, text, value, signed }) =>
      fact(label, text(trade) || "none", signed ? toneOf(value(trade)) : "");
    const facts = columns.filter(({ inBrief }) => inBrief).map(brief);
    byId("picked").firstElementChild.replaceChildren(fact("Trade", `#${trade.number}`), ...facts);
    for (const [id, rows] of [
      ["earlier", -1],
      ["later", 1],
    ]) {
      byId(id).onclick = () => goTo(table.neighbour(trade, rows) ?? trade);
    }
  }

  byId("trade-list").hidden = !report.trades.length;
  byId("unpick").onclick = () => mark(null);
  byId("symbol").onchange = () => chart.show(byId("symbol").value);
  return chart.show(markets[0].symbol);
}
