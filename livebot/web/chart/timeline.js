// The stretch of time in view, and the cursor. Charts that share a timeline pan, zoom and point together.

const FEWEST_BARS = 10;

export class Timeline {
  from = 0;
  to = 1;
  cursor = null;
  #extents = new Map();
  #listeners = [];

  get span() {
    return this.to - this.from;
  }

  // What the charts hold between them.
  get extent() {
    const all = [...this.#extents.values()];
    if (!all.length) return { first: 0, last: 1, step: 1 };
    const each = (name) => all.map((extent) => extent[name]);
    return { first: Math.min(...each("first")), last: Math.max(...each("last")), step: Math.max(...each("step")) };
  }

  subscribe(listener) {
    this.#listeners.push(listener);
  }

  // With `keepView` the view stays, but one that showed the newest bar follows it, and one that showed all still does.
  setExtent(chart, extent, keepView) {
    const before = this.#extents.size > 0 && this.extent;
    if (extent) this.#extents.set(chart, extent);
    else this.#extents.delete(chart);
    if (!keepView || !before) return this.show();
    const shift = this.to >= before.last ? this.extent.last - before.last : 0;
    this.show(this.from <= before.first ? this.from : this.from + shift, this.to + shift);
  }

  show(from = -Infinity, to = Infinity) {
    const { first, last, step } = this.extent;
    const span = Math.min(Math.max(to - from, FEWEST_BARS * step), last - first);
    this.from = Math.max(first, Math.min(from, last - span));
    this.to = this.from >= last - span ? last : this.from + span;
    this.point(this.cursor);
  }

  // Places are shares of the view: 0 is its left edge, and 1 its right.
  timeAt(place) {
    return this.from + place * this.span;
  }

  pan(share) {
    this.show(this.timeAt(share), this.timeAt(share + 1));
  }

  zoom(factor, place) {
    const span = Math.max(this.span * factor, FEWEST_BARS * this.extent.step);
    const from = this.timeAt(place) - place * span;
    this.show(from, from + span);
  }

  point(time) {
    this.cursor = time !== null && time >= this.from && time <= this.to ? time : null;
    for (const listener of this.#listeners) listener();
  }
}
