// Fills the report page from its embedded data.
"use strict";

function toggle(label, pressed, onclick) {
  return element("button", { ariaPressed: String(pressed), onclick }, label);
}

function showSummary({ title, subtitle, notes, summary }) {
  document.title = `${title}: backtest`;
  byId("title").textContent = title;
  byId("subtitle").textContent = subtitle;
  Object.assign(byId("notes"), { hidden: !notes.length, open: notes.length <= 5 });
  byId("notes").firstChild.textContent = `Notes (${notes.length})`;
  byId("notes").lastChild.append(...notes.map((note) => element("li", {}, note)));
  const figure = ([label, text]) => element("div", {}, element("dt", {}, label), element("dd", {}, text));
  byId("summary").append(...summary.map(figure));
}

function showPeriods(periods, chosen) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((text) => element(tag, {}, text)));
  const [headers, rows] = periods[chosen];
  byId("periods").tHead.replaceChildren(row("th", headers));
  byId("periods").tBodies[0].replaceChildren(...rows.map((cells) => row("td", cells)));
  const choice = (name) => toggle(name[0].toUpperCase() + name.slice(1), name === chosen, () => showPeriods(periods, name));
  byId("period").replaceChildren(...Object.keys(periods).map(choice));
}

async function showEquity(packed, { step, initialBalance }) {
  const { time, values } = await unpackColumns(packed);
  let peak = initialBalance;
  const drawdown = values.map((value) => Math.round((value / (peak = Math.max(peak, value)) - 1) * 1e6) / 1e4);
  const panes = [
    { weight: 2, series: [{ label: "Equity", color: "--accent", time, values }] },
    { series: [{ label: "Drawdown %", color: "--down", style: "area", time, values: drawdown }] },
  ];
  new Chart(byId("equity")).setData({ step, panes });
}

function markersOf(trades, step) {
  const onBar = (time, price) => ({ time: time - (time % step), price });
  const markers = trades.flatMap((trade) => {
    const entry = onBar(trade.entry_time, trade.entry_price);
    return [
      { ...entry, color: "--accent", shape: trade.side === "long" ? "up" : "down" },
      { ...onBar(trade.exit_time, trade.exit_price), color: trade.net_pnl > 0 ? "--up" : "--down", shape: "dot", from: entry },
    ];
  });
  return markers.sort((a, b) => a.time - b.time);
}

// One symbol is unpacked at a time, so many symbols cost no more memory than their packed size.
class MarketChart {
  #chart = new Chart(byId("candles"));
  #markets;
  #trades;
  #shown;
  #wanted;
  #open;

  constructor(markets, trades, shown) {
    [this.#markets, this.#trades, this.#shown] = [markets, trades, new Set(shown)];
    byId("symbol").append(...markets.map(({ symbol }) => new Option(symbol, symbol)));
    byId("symbol").onchange = () => this.show(byId("symbol").value);
  }

  async show(symbol) {
    byId("symbol").value = this.#wanted = symbol;
    if (this.#open?.symbol === symbol) return;
    const market = this.#markets.find((each) => each.symbol === symbol);
    const candles = await unpackColumns(market.candles);
    const indicators = await Promise.all(
      market.indicators.map(async (indicator, index) => {
        const values = await unpackColumn(indicator.values);
        const own = indicator.time && (await unpackColumn(indicator.time));
        const time = own ?? candles.time.subarray(candles.time.length - values.length);
        return { ...indicator, values, time, color: `--line-${index % 5}` };
      }),
    );
    if (this.#wanted !== symbol) return;
    const markers = markersOf(this.#trades.filter((trade) => trade.symbol === symbol), market.step);
    this.#open = { symbol, step: market.step, candles, indicators, markers };
    this.#showToggles();
    this.#draw(false);
  }

  async showTrade(trade) {
    await this.show(trade.symbol);
    const margin = Math.max((trade.exit_time - trade.entry_time) / 2, 40 * this.#open.step);
    this.#chart.show(trade.entry_time - margin, trade.exit_time + margin);
    byId("market").scrollIntoView({ block: "nearest" });
  }

  #showToggles() {
    const labels = new Map(this.#open.indicators.map(({ key, label }) => [key, key === "cg_liq" ? "Liquidations" : label]));
    const flip = (key) => (event) => {
      if (!this.#shown.delete(key)) this.#shown.add(key);
      event.target.ariaPressed = String(this.#shown.has(key));
      this.#draw(true);
    };
    const lacking = [...this.#shown].filter((key) => !labels.has(key));
    byId("indicators").replaceChildren(
      ...[...labels].map(([key, label]) => toggle(label, this.#shown.has(key), flip(key))),
      ...lacking.map((key) => element("button", { disabled: true }, `${key}: no data`)),
    );
  }

  #draw(keepView) {
    const { step, candles, indicators, markers } = this.#open;
    const panes = new Map([["overlay", { weight: 4, candles, markers, series: [] }]]);
    for (const indicator of indicators.filter(({ key }) => this.#shown.has(key))) {
      const name = indicator.style === "overlay" ? "overlay" : indicator.key;
      if (!panes.has(name)) panes.set(name, { series: [] });
      panes.get(name).series.push(indicator);
    }
    this.#chart.setData({ step, panes: [...panes.values()] }, { keepView });
  }
}

async function main() {
  const { text, equity, markets } = JSON.parse(byId("data").textContent);
  byId("data").remove();
  const report = await unpackJson(text);
  report.trades.forEach((trade, index) => (trade.number = index + 1));
  const chart = new MarketChart(markets, report.trades, report.shown);
  showSummary(report);
  showPeriods(report.periods, "month");
  showTrades(report.trades, report.columns, (trade) => chart.showTrade(trade));
  await Promise.all([showEquity(equity, report), chart.show(markets[0].symbol)]);
  document.body.ariaBusy = "false";
}

main();
