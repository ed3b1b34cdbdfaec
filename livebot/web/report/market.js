// The chart of one symbol, with its indicators, its trades, and the trade that is picked.

import { Chart } from "../chart/chart.js";
import { tradeMarkers } from "../chart/markers.js";
import { byId, element, toggle } from "./dom.js";
import { unpackColumn, unpackColumns } from "./unpack.js";

const PIXELS_PER_BAR = 10; // around a short trade

// One symbol is unpacked at a time, so many symbols cost no more memory than their packed size.
export class MarketChart {
  #chart;
  #markets;
  #trades;
  #shown;
  #wanted;
  #open;
  #picked = null;

  constructor(markets, { trades, shown }, timeline, onPick) {
    this.#chart = new Chart(byId("candles"), { timeline, onPick: ({ trade }) => onPick(trade) });
    [this.#markets, this.#trades, this.#shown] = [markets, trades, new Set(shown)];
    byId("symbol").append(...markets.map(({ symbol }) => new Option(symbol, symbol)));
  }

  async show(symbol) {
    byId("symbol").value = this.#wanted = symbol;
    if (this.#open?.symbol !== symbol) {
      const market = await unpackMarket(this.#markets.find((each) => each.symbol === symbol));
      if (this.#wanted !== symbol) return;
      const markers = tradeMarkers(
        this.#trades.filter((trade) => trade.symbol === symbol),
        market.step,
      );
      this.#open = { ...market, markers };
      this.#showToggles();
    }
    this.#draw();
  }

  // Null takes the mark away.
  mark(trade) {
    this.#picked = trade;
    return this.show(trade?.symbol ?? this.#wanted);
  }

  zoomTo({ entry_time: entry, exit_time: exit }) {
    const comfortable = (byId("candles").clientWidth / PIXELS_PER_BAR) * this.#open.step;
    const margin = Math.max((exit - entry) / 3, (comfortable - (exit - entry)) / 2);
    this.#chart.show(entry - margin, exit + margin);
  }

  #showToggles() {
    const labels = new Map(
      this.#open.indicators.map(({ key, label }) => [key, key === "cg_liq" ? "Liquidations" : label]),
    );
    const flip = (key) => (event) => {
      if (!this.#shown.delete(key)) this.#shown.add(key);
      event.target.ariaPressed = String(this.#shown.has(key));
      this.#draw();
    };
    const lacking = [...this.#shown].filter((key) => !labels.has(key));
    byId("indicators").replaceChildren(
      ...[...labels].map(([key, label]) => toggle(label, this.#shown.has(key), flip(key))),
      ...lacking.map((key) => element("button", { disabled: true }, `${key}: no data`)),
    );
  }

  #draw() {
    const { symbol, step, candles, indicators, markers } = this.#open;
    const marks = this.#picked?.symbol === symbol && {
      picked: tradeMarkers([this.#picked], step),
      levels: levelsOf(this.#picked),
    };
    const panes = new Map([["overlay", { weight: 5, candles, markers, series: [], ...marks }]]);
    for (const indicator of indicators.filter(({ key }) => this.#shown.has(key))) {
      const name = indicator.style === "overlay" ? "overlay" : indicator.key;
      if (!panes.has(name)) panes.set(name, { series: [] });
      panes.get(name).series.push(indicator);
    }
    this.#chart.setData({ step, panes: [...panes.values()] }, { keepView: true });
  }
}

async function unpackMarket(market) {
  const candles = await unpackColumns(market.candles);
  const indicators = market.indicators.map(async (indicator, index) => {
    const values = await unpackColumn(indicator.values);
    const time = indicator.time
      ? await unpackColumn(indicator.time)
      : candles.time.subarray(candles.time.length - values.length);
    return { ...indicator, values, time, color: `--line-${index % 5}` };
  });
  return { ...market, candles, indicators: await Promise.all(indicators) };
}

function levelsOf(trade) {
  const levels = [
    { label: "Entry", price: trade.entry_price, color: "--accent" },
    { label: "Stop", price: trade.stop_loss, color: "--down" },
    { label: "Take-profit", price: trade.take_profit, color: "--up" },
  ];
  return levels.filter(({ price }) => price);
}
