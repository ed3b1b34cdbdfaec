// A canvas chart of stacked panes over one UTC time axis. It merges bars to fit the width, so it draws a million.
//
//   const chart = new Chart(canvas);   // CSS gives the canvas its size, font and `touch-action: pan-y`
//   chart.setData({ step, panes }, { keepView });
//
// `step` is a bar's length in ms. A pane has a `weight` (its share of the height) and any of:
//   candles: { time, open, high, low, close }                 columns, oldest first
//   series:  [{ label, color, time, values, style }]          style: "line" (default), "area" or "bars"; NaN is a hole
//   markers: [{ time, price, color, shape, from }]            oldest first; shape: "up", "down" or "dot";
//                                                             from: { time, price } draws a dashed link
//   levels:  [{ price, color, label }]
// Colours are names of CSS variables. The chart itself uses --text, --muted, --grid, --panel, --up and --down.
"use strict";

class Chart {
  static #TIME_AXIS = 22;
  static #PRICE_AXIS = 76;
  static #LEGEND = 22;
  static #MINUTES = [1, 2, 5, 15, 30, 60, 120, 240, 360, 720, 1440, 2880, 10080, 20160];
  static #MONTHS = [1, 2, 3, 6, 12, 24, 60];

  #canvas;
  #pen;
  #style;
  #panes = [];
  #step = 60000;
  #all = [0, 1];
  #view = [0, 1];
  #cursor = null;
  #pointers = new Map();
  #frame = 0;

  constructor(canvas) {
    this.#canvas = canvas;
    this.#pen = canvas.getContext("2d");
    this.#listen();
    new ResizeObserver(() => this.#redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#redraw());
  }

  static time(ms) {
    return new Date(ms).toISOString().slice(0, 16).replace("T", " ");
  }

  static number(value) {
    const large = Math.abs(value) >= 1e7;
    return (large ? Chart.#compact : Chart.#plain).format(value + 0);
  }

  static #plain = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });
  static #compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

  // How many of the sorted items come before `time`.
  static #before(items, time, timeOf = (item) => item) {
    let [low, high] = [0, items.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (timeOf(items[middle]) < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  get view() {
    return [...this.#view];
  }

  // With `keepView` the zoom stays, and a view that showed the newest bar follows it.
  setData({ step, panes }, { keepView = false } = {}) {
    const [from, to] = this.#view;
    const end = this.#all[1];
    const hadData = this.#panes.length > 0;
    const times = (panes[0]?.candles ?? panes[0]?.series?.[0])?.time ?? [];
    this.#step = step;
    this.#panes = times.length ? panes : [];
    if (times.length) this.#all = [times[0] - step, times[times.length - 1] + step];
    const shift = to >= end ? this.#all[1] - end : 0;
    if (keepView && hadData) this.show(from + shift, to + shift);
    else this.show(...this.#all);
  }

  show(from = -Infinity, to = Infinity) {
    const [first, last] = this.#all;
    const span = Math.min(Math.max(to - from, 10 * this.#step), last - first);
    const start = Math.max(first, Math.min(from, last - span));
    this.#view = [start, start + span];
    this.#redraw();
  }

  get #width() {
    return Math.max(this.#canvas.clientWidth - Chart.#PRICE_AXIS, 1);
  }

  #x(time) {
    return ((time - this.#view[0]) / (this.#view[1] - this.#view[0])) * this.#width;
  }

  #timeAt(x) {
    return this.#view[0] + (x / this.#width) * (this.#view[1] - this.#view[0]);
  }

  #zoom(factor, x) {
    const pivot = this.#timeAt(x);
    const span = this.#view[1] - this.#view[0];
    const limited = Math.max(factor, (10 * this.#step) / span);
    this.show(...this.#view.map((time) => pivot + (time - pivot) * limited));
  }

  #pan(pixels) {
    this.show(this.#timeAt(pixels), this.#timeAt(pixels + this.#width));
  }

  #listen() {
    const on = (name, handle) => this.#canvas.addEventListener(name, handle, { passive: false });
    const keys = {
      ArrowLeft: () => this.#pan(-this.#width / 5),
      ArrowRight: () => this.#pan(this.#width / 5),
      "+": () => this.#zoom(0.5, this.#width / 2),
      "-": () => this.#zoom(2, this.#width / 2),
      Home: () => this.show(),
    };
    this.#canvas.tabIndex = 0;
    on("keydown", (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    });
    on("wheel", (event) => {
      // Until the chart is clicked, the wheel scrolls the page.
      if (document.activeElement !== this.#canvas && !event.ctrlKey) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(event.deltaX);
      else this.#zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.1 : 0.004)), event.offsetX);
    });
    on("dblclick", () => this.show());
    on("pointerdown", (event) => {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event.offsetX);
    });
    on("pointermove", (event) => this.#move(event));
    for (const name of ["pointerup", "pointercancel", "pointerleave"]) {
      on(name, (event) => {
        this.#pointers.delete(event.pointerId);
        this.#cursor = null;
        this.#redraw();
      });
    }
  }

  #move({ pointerId, offsetX: x }) {
    const before = this.#pointers.get(pointerId);
    if (before !== undefined) {
      const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
      if (other === undefined) this.#pan(before - x);
      else this.#zoom(Math.max(Math.abs(before - other), 20) / Math.max(Math.abs(x - other), 20), other);
      this.#pointers.set(pointerId, x);
    }
    this.#cursor = x <= this.#width ? x : null;
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #ink(variable) {
    this.#pen.fillStyle = this.#pen.strokeStyle = this.#style.getPropertyValue(variable);
  }

  #line(x1, y1, x2, y2, dash = []) {
    const pen = this.#pen;
    pen.beginPath();
    pen.setLineDash(dash);
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
    pen.stroke();
    pen.setLineDash([]);
  }

  #draw() {
    const [canvas, pen] = [this.#canvas, this.#pen];
    this.#style = getComputedStyle(canvas);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${this.#style.fontFamily}`;
    pen.textBaseline = "middle";
    if (!this.#panes.length) return;

    const height = canvas.clientHeight - Chart.#TIME_AXIS;
    this.#drawTimeAxis(height);
    const total = this.#panes.reduce((sum, pane) => sum + (pane.weight ?? 1), 0);
    let top = 0;
    for (const pane of this.#panes) {
      const share = (height * (pane.weight ?? 1)) / total;
      this.#drawPane(pane, top, share);
      top += share;
    }
    if (this.#cursor === null) return;
    const time = this.#cursorTime();
    this.#ink("--muted");
    this.#line(this.#x(time), 0, this.#x(time), height, [3, 3]);
    this.#tag(Chart.time(time), Math.max(0, this.#x(time) - 55), height + Chart.#TIME_AXIS / 2, "--text");
  }

  #cursorTime() {
    const time = this.#cursor === null ? this.#view[1] : this.#timeAt(this.#cursor);
    return Math.round(time / this.#step) * this.#step;
  }

  #tag(text, x, y, color) {
    this.#ink(color);
    this.#pen.fillRect(x, y - 8, this.#pen.measureText(text).width + 8, 16);
    this.#ink("--panel");
    this.#pen.fillText(text, x + 4, y);
  }

  *#timeTicks() {
    const [from, to] = this.#view;
    const least = (((to - from) / this.#width) * 90) / 60000;
    const step = Chart.#MINUTES.find((minutes) => minutes >= least) * 60000;
    if (step) {
      for (let time = Math.ceil(from / step) * step; time < to; time += step) {
        yield [time, time % 86400000 ? Chart.time(time).slice(11) : Chart.time(time).slice(0, 10)];
      }
      return;
    }
    const months = Chart.#MONTHS.find((count) => count * 43200 >= least) ?? 120;
    for (let month = 0, time = from; time < to; month += months) {
      time = Date.UTC(new Date(from).getUTCFullYear(), month);
      if (time >= from && time < to) yield [time, Chart.time(time).slice(0, 7)];
    }
  }

  #drawTimeAxis(height) {
    for (const [time, label] of this.#timeTicks()) {
      const x = Math.round(this.#x(time)) + 0.5;
      this.#ink("--grid");
      this.#line(x, 0, x, height);
      this.#ink("--muted");
      this.#pen.fillText(label, Math.max(x - this.#pen.measureText(label).width / 2, 0), height + 12);
    }
  }

  // The visible rows, merged into buckets at least `pixels` wide. Buckets keep their edges while the view pans.
  #buckets({ time, open, high, low, close }, pixels) {
    const [from, to] = this.#view;
    const size = this.#step * Math.ceil((((to - from) / this.#width) * pixels) / this.#step);
    const end = Math.min(Chart.#before(time, to) + 1, time.length);
    const buckets = [];
    let [bucket, limit] = [null, -Infinity];
    for (let row = Math.max(Chart.#before(time, from) - 1, 0); row < end; row++) {
      if (Number.isNaN(close[row])) continue;
      if (time[row] >= limit) {
        limit = time[row] - (time[row] % size) + size;
        const x = this.#x(limit - (size + this.#step) / 2);
        buckets.push((bucket = { x, open: open[row], high: -Infinity, low: Infinity, close: 0 }));
      }
      if (high[row] > bucket.high) bucket.high = high[row];
      if (low[row] < bucket.low) bucket.low = low[row];
      bucket.close = close[row];
    }
    return { buckets, width: this.#x(from + size) };
  }

  #drawPane(pane, top, height) {
    const pen = this.#pen;
    const candles = pane.candles && this.#buckets(pane.candles, 4);
    const series = (pane.series ?? []).map(({ time, values, style, color }) => {
      const columns = { time, open: values, high: values, low: values, close: values };
      return { style, color, ...this.#buckets(columns, style === "bars" ? 4 : 1) };
    });
    const values = [candles, ...series].flatMap((drawn) => drawn?.buckets.flatMap((b) => [b.low, b.high]) ?? []);
    values.push(...(pane.levels ?? []).map((level) => level.price));
    if (series.some(({ style }) => style === "bars" || style === "area")) values.push(0);
    let [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    const margin = (high - low) * 0.04 || Math.abs(high) * 0.001 || 1;
    [low, high] = [low - margin, high + margin];
    const y = (value) => top + height - ((value - low) / (high - low)) * (height - Chart.#LEGEND);

    this.#drawValueAxis(low, high, y, height);
    this.#ink("--muted");
    this.#line(0, Math.round(top + height) - 0.5, this.#width, Math.round(top + height) - 0.5);
    pen.save();
    pen.beginPath();
    pen.rect(0, top, this.#width, height);
    pen.clip();
    if (candles) this.#drawCandles(candles, y);
    for (const drawn of series) this.#drawSeries(drawn, y);
    this.#drawMarkers(pane.markers ?? [], y);
    this.#drawLegend(pane, top);
    pen.restore();
    for (const { price, color, label } of pane.levels ?? []) {
      this.#ink(color);
      this.#line(0, y(price), this.#width, y(price), [5, 4]);
      pen.fillText(label, 6, y(price) - 8);
      this.#tag(Chart.number(price), this.#width + 2, y(price), color);
    }
  }

  #drawValueAxis(low, high, y, height) {
    const least = ((high - low) / height) * Math.min(48, height / 3);
    const unit = 10 ** Math.floor(Math.log10(least));
    const step = unit * [1, 2, 5, 10].find((times) => unit * times >= least);
    for (let count = 0, tick = Math.ceil(low / step); count < 50 && tick * step < high; count++, tick++) {
      const at = Math.round(y(tick * step)) + 0.5;
      this.#ink("--grid");
      this.#line(0, at, this.#width, at);
      this.#ink("--muted");
      this.#pen.fillText(Chart.number(tick * step), this.#width + 6, at);
    }
  }

  #drawCandles({ buckets, width }, y) {
    const half = Math.max(Math.floor(width * 0.35), 1);
    for (const [color, rising] of [["--up", true], ["--down", false]]) {
      this.#ink(color);
      for (const { x, open, high, low, close } of buckets) {
        if (close >= open !== rising) continue;
        const [middle, top] = [Math.floor(x), y(Math.max(open, close))];
        this.#pen.fillRect(middle, y(high), 1, y(low) - y(high));
        this.#pen.fillRect(middle - half, top, 2 * half + 1, Math.max(y(Math.min(open, close)) - top, 1));
      }
    }
  }

  #drawSeries({ buckets, width, style, color }, y) {
    const pen = this.#pen;
    this.#ink(color);
    if (style === "bars") {
      for (const { x, high, low } of buckets) {
        const top = y(Math.max(high, 0));
        pen.fillRect(x - width * 0.35, top, width * 0.7, y(Math.min(low, 0)) - top);
      }
      return;
    }
    pen.beginPath();
    for (const { x, open, high, low, close } of buckets) {
      for (const value of [open, high, low, close]) pen.lineTo(x, y(value));
    }
    pen.lineJoin = "round";
    pen.stroke();
    if (style === "area" && buckets.length) {
      pen.lineTo(buckets.at(-1).x, y(0));
      pen.lineTo(buckets[0].x, y(0));
      pen.globalAlpha = 0.2;
      pen.fill();
      pen.globalAlpha = 1;
    }
  }

  // Where markers would bury the candles, only some are drawn until the view narrows.
  #drawMarkers(markers, y) {
    const pen = this.#pen;
    const [first, end] = this.#view.map((time) => Chart.#before(markers, time, (marker) => marker.time));
    const crowded = end - first > this.#width / 6;
    const lastDrawn = {};
    for (let index = first; index < end; index++) {
      const { time, price, color, shape, from } = markers[index];
      const [x, at] = [this.#x(time), y(price)];
      if (crowded && x - lastDrawn[shape] < 16) continue;
      lastDrawn[shape] = x;
      this.#ink(color);
      if (from && !crowded) this.#line(this.#x(from.time), y(from.price), x, at, [4, 3]);
      pen.beginPath();
      if (shape === "dot") pen.arc(x, at, 4.5, 0, 2 * Math.PI);
      else for (const side of [0, -6, 6]) pen.lineTo(x + side, side ? at + (shape === "up" ? 10 : -10) : at);
      pen.closePath();
      pen.fill();
      this.#ink("--text");
      pen.stroke();
    }
  }

  #drawLegend({ candles, series = [] }, top) {
    const rowOf = (times) => Chart.#before(times, this.#cursorTime() + 1) - 1;
    const shown = (value) => (Number.isFinite(value) ? Chart.number(value) : "\u2013");
    const parts = series.map(({ label, color, time, values }) => [`${label} ${shown(values[rowOf(time)])}`, color]);
    if (candles) {
      const row = rowOf(candles.time);
      const prices = ["open", "high", "low", "close"].map((name) => `${name[0].toUpperCase()} ${shown(candles[name][row])}`);
      parts.unshift([prices.join("  "), "--text"]);
    }
    let x = 6;
    for (const [text, color] of parts) {
      this.#ink(color);
      this.#pen.fillText(text, x, top + 12);
      x += this.#pen.measureText(text).width + 14;
    }
  }
}
