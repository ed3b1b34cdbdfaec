// One pane of a chart: what it holds, its scale, and what its legend reads.

import { drawValueAxis } from "./axes.js";
import { bucketLength, Rows } from "./buckets.js";
import { candleItems, seriesItem } from "./legend.js";
import { drawLevels, placeLabels } from "./levels.js";
import { drawMarker, drawMarkers } from "./markers.js";
import { drawBars, drawCandles, drawLine } from "./plots.js";

export class Pane {
  #candles;
  #series;
  #markers;
  #levels;
  #price;
  #picked;

  constructor({ weight = 1, candles, series = [], markers = [], levels = [], price, picked = [] }) {
    this.weight = weight;
    this.#candles = candles && { rows: new Rows(candles), forming: candles.forming };
    this.#series = series.map((each) => ({ ...each, rows: new Rows(each) }));
    [this.#markers, this.#price, this.#picked] = [markers, price, picked];
    this.#levels = price ? [{ price, color: "--text", dash: [1, 2] }, ...levels] : levels;
  }

  get time() {
    return (this.#candles ?? this.#series[0])?.rows.time ?? [];
  }

  // Whether it draws one shape for several bars when zoomed out, as a line does not.
  get merges() {
    return Boolean(this.#candles) || this.#series.some(({ style }) => style === "bars");
  }

  legendItems() {
    return [...(this.#candles ? candleItems(this.#candles) : []), ...this.#series.map(seriesItem)];
  }

  // Returns the markers that it drew, with their places.
  draw(pen, view, area) {
    const candles = this.#candles && inView(this.#candles, view, view.candleLength);
    const lineLength = bucketLength(view.step, (view.to - view.from) / view.width);
    const series = this.#series.map((each) =>
      inView(each, view, each.style === "bars" ? view.candleLength : lineLength),
    );
    const range = candles ? candleRange(candles, this.#levels) : seriesRange(series);
    if (!(range.low <= range.high)) {
      pen.ink("--muted").text("No data in this stretch of time", 8, (area.top + area.bottom) / 2);
      return [];
    }
    const scale = scaleOf(range, area);
    const labels = placeLabels(this.#levels, scale, this.#price ?? (range.low + range.high) / 2);
    let markers;
    drawValueAxis(
      pen,
      scale,
      labels.map(({ at }) => at),
    );
    pen.within(area, () => {
      this.#shadePicked(pen, view, area);
      if (candles) drawCandles(pen, candles, scale);
      for (const each of series) (each.style === "bars" ? drawBars : drawLine)(pen, each, scale);
      markers = drawMarkers(pen, this.#markers, view, scale);
      for (const marker of this.#picked) drawMarker(pen, marker, view, scale.y, 1.6);
    });
    drawLevels(pen, this.#levels, labels, scale);
    return markers;
  }

  #shadePicked(pen, view, { top, bottom }) {
    if (!this.#picked.length) return;
    const [left, right] = [view.x(this.#picked[0].time), view.x(this.#picked.at(-1).time + view.step)];
    pen.ink("--accent", 0.12).box(left, top, Math.max(right - left, 2), bottom - top);
  }
}

function inView(plot, view, length) {
  const buckets = plot.rows.buckets(view, length);
  for (const bucket of buckets) bucket.x = view.x(bucket.start + length / 2);
  const visible = buckets.filter(({ start }) => start + length > view.from && start < view.to);
  return { ...plot, buckets, visible, width: view.x(view.from + length) };
}

const rangeOf = (values) => ({ low: Math.min(...values), high: Math.max(...values) });

// Averages never stretch the scale, and a level does only if it is near: the candles must stay readable.
function candleRange({ visible }, levels) {
  const { low, high } = rangeOf(visible.flatMap((bucket) => [bucket.low, bucket.high]));
  if (!visible.length) return { low, high };
  const reach = Math.max(high - low, high * 0.002) * 1.5;
  const near = levels.map(({ price }) => price).filter((price) => price > low - reach && price < high + reach);
  return rangeOf([low, high, ...near]);
}

function seriesRange(series) {
  const values = series.flatMap(({ style, buckets, visible }) => {
    if (style === "bars") return visible.flatMap(({ sum }) => [0, sum]);
    const shown = visible.length > 1 ? visible : buckets; // a line may cross the view with no point in it
    return shown.flatMap(({ low, high }) => (style === "area" ? [0, low, high] : [low, high]));
  });
  return rangeOf(values);
}

function scaleOf(range, area) {
  const margin = (range.high - range.low) * 0.05 || Math.abs(range.high) * 0.001 || 1;
  const [low, high] = [range.low - margin, range.high + margin];
  return { ...area, low, high, y: (value) => area.bottom - ((value - low) / (high - low)) * (area.bottom - area.top) };
}
