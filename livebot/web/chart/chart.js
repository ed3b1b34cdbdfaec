// A canvas chart of stacked panes over one UTC time axis. It merges bars to fit the width, so it draws a million.
//
//   const chart = new Chart(canvas, { timeline, loadOlder, onPick });
//   chart.setData({ step, panes }, { keepView });
//
// CSS gives the canvas its size, its font and `touch-action: pan-y`. Each option may be left out:
//   timeline            a Timeline to share with other charts
//   loadOlder(first)    called when the user nears the oldest bar, and not again until its promise settles
//   onPick(marker)      called when a marker is clicked or tapped
//
// `step` is a bar's length in ms. A pane has a `weight` (its share of the height) and any of:
//   candles: { time, open, high, low, close, forming }   columns, oldest first; `forming` if the last has not closed
//   price:   the current price
//   series:  [{ label, color, time, values, style, thickness }]
//                                                        style: "line" (default), "area", or "bars", which add up
//   markers: [{ time, price, color, shape, from }]       as `tradeMarkers` gives them
//   picked:  markers to draw large, with the time between them shaded
//   levels:  [{ price, color, label }]
// Colours are names of CSS variables. The chart uses --text, --muted, --grid, --panel, --accent, --up and --down.
// The readout is also the canvas's `aria-description`.

import { drawTimeAxis, TIME_AXIS_HEIGHT } from "./axes.js";
import { bucketLength, bucketStart } from "./buckets.js";
import { listenForGestures } from "./gestures.js";
import { lengthLabel, timeLabel } from "./labels.js";
import { Legend } from "./legend.js";
import { Pane } from "./pane.js";
import { crisp, Pen } from "./pen.js";
import { Timeline } from "./timeline.js";

const VALUE_AXIS_WIDTH = 72;
const CANDLE_PIXELS = 3.5;
const PICK_PIXELS = 16;

export class Chart {
  #canvas;
  #timeline;
  #panes = [];
  #step = 1;
  #plot = document.createElement("canvas"); // all but the cursor and readout, so that pointing redraws only those
  #drawn = null; // what `#plot` shows
  #frame = 0;
  #loading = false;

  constructor(canvas, { timeline = new Timeline(), loadOlder, onPick } = {}) {
    [this.#canvas, this.#timeline] = [canvas, timeline];
    timeline.subscribe(() => this.#requestFrame());
    listenForGestures(canvas, timeline, {
      plotWidth: () => this.#plotWidth,
      onMove: () => loadOlder && this.#loadIfNearStart(loadOlder),
      onTap: (x, y) => onPick && this.#pick(x, y, onPick),
    });
    new ResizeObserver(() => this.#invalidate()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#invalidate());
  }

  get view() {
    return [this.#timeline.from, this.#timeline.to];
  }

  // With `keepView` the zoom stays, and a view that showed the newest bar follows it.
  setData({ step, panes }, { keepView = false } = {}) {
    const all = panes.map((pane) => new Pane(pane));
    const time = all[0]?.time ?? [];
    [this.#step, this.#panes] = [step, time.length ? all : []];
    const extent = time.length ? { first: time[0] - step / 2, last: time.at(-1) + step * 1.5, step } : null;
    this.#timeline.setExtent(this, extent, keepView);
    this.#invalidate();
  }

  // Everything, if no times are given.
  show(from, to) {
    this.#timeline.show(from, to);
  }

  get #plotWidth() {
    return Math.max(this.#canvas.clientWidth - VALUE_AXIS_WIDTH, 1);
  }

  async #loadIfNearStart(loadOlder) {
    const first = this.#panes[0]?.time[0];
    if (this.#loading || first === undefined || first < this.#timeline.timeAt(-0.5)) return;
    this.#loading = true;
    try {
      await loadOlder(first);
    } finally {
      this.#loading = false;
    }
  }

  #pick(x, y, onPick) {
    const distance = (placed) => Math.hypot(placed.x - x, placed.y - y);
    const [nearest] = this.#drawn?.markers.toSorted((a, b) => distance(a) - distance(b)) ?? [];
    if (nearest && distance(nearest) <= PICK_PIXELS) onPick(nearest.marker);
  }

  #invalidate() {
    this.#drawn = null;
    this.#requestFrame();
  }

  #requestFrame() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #draw() {
    const pen = new Pen(this.#canvas);
    this.#canvas.removeAttribute("aria-description");
    if (!this.#panes.length || !pen.width || !pen.height) return;
    const { from, to } = this.#timeline;
    if (this.#drawn?.view.from !== from || this.#drawn.view.to !== to) this.#drawn = this.#drawPlot();
    pen.context.drawImage(this.#plot, 0, 0, this.#plot.width / devicePixelRatio, this.#plot.height / devicePixelRatio);
    this.#drawReadout(pen, this.#drawn);
  }

  #currentView() {
    const [{ from, to }, width, step] = [this.#timeline, this.#plotWidth, this.#step];
    const merges = this.#panes.some((pane) => pane.merges);
    const candleLength = merges ? bucketLength(step, ((to - from) / width) * CANDLE_PIXELS) : step;
    const x = (time) => ((time - from) / (to - from)) * width;
    const candleX = (time) => x(bucketStart(time, candleLength) + candleLength / 2);
    return { from, to, width, step, candleLength, x, candleX };
  }

  #drawPlot() {
    const [pen, view] = [new Pen(this.#plot, this.#canvas), this.#currentView()];
    const read = (start, length) => timeLabel(start) + (length > view.step ? ` (${lengthLabel(length)})` : "");
    const when = { color: "--muted", read, widest: read(0, view.candleLength) };
    const items = this.#panes.map((pane, index) => [...(index ? [] : [when]), ...pane.legendItems()]);
    const legendsHeight = items.reduce((sum, each) => sum + new Legend(pen, each, 0).bottom, 0);
    const weights = this.#panes.reduce((sum, pane) => sum + pane.weight, 0);
    const share = Math.max(pen.height - TIME_AXIS_HEIGHT - legendsHeight, 1) / weights;

    let bottom = 0;
    const areas = this.#panes.map((pane, index) => {
      const legend = new Legend(pen, items[index], bottom);
      bottom = legend.bottom + share * pane.weight;
      return { legend, top: legend.bottom, bottom, width: view.width };
    });
    drawTimeAxis(pen, view, areas);
    return { view, areas, markers: this.#panes.flatMap((pane, index) => pane.draw(pen, view, areas[index])) };
  }

  // Of the candle under the cursor, or else of the last one in view.
  #drawReadout(pen, { view, areas }) {
    const { cursor } = this.#timeline;
    const { time } = this.#panes[0];
    const start = bucketStart(Math.max(Math.min(cursor ?? view.to, time.at(-1)), time[0]), view.candleLength);
    const texts = areas.flatMap(({ legend }) => legend.draw(pen, start, view.candleLength));
    this.#canvas.setAttribute("aria-description", texts.filter(Boolean).join("; "));
    if (cursor === null) return;
    const x = crisp(view.candleX(start));
    for (const { top, bottom } of areas) pen.ink("--muted").line(x, top, x, bottom, [3, 3]);
    pen.tag(timeLabel(start), x - 52, pen.height - TIME_AXIS_HEIGHT / 2, "--text");
  }
}
