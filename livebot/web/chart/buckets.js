// Merges rows into buckets of time, at a cost that follows the pixels drawn and hardly the rows.

import { MINUTE } from "./labels.js";

const BLOCK = 32; // rows whose high, low and sum are worked out ahead
const ROUND_LENGTHS = [1, 2, 3, 5, 10, 15, 30, 60, 120, 180, 240, 360, 480, 720, 1440].map((count) => count * MINUTE);

// How many of the sorted items come before `time`.
export function countBefore(items, time, timeOf = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeOf(items[middle]) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The shortest round timeframe that is made of whole bars and is at least `least` long.
export function bucketLength(step, least) {
  if (least <= step) return step;
  const longest = Math.max(ROUND_LENGTHS.at(-1), step);
  return ROUND_LENGTHS.find((length) => length >= least && length % step === 0) ?? Math.ceil(least / longest) * longest;
}

export const bucketStart = (time, length) => Math.floor(time / length) * length;

export class Rows {
  #columns;
  #blocks;

  // Candles, or a series with its `values`.
  constructor({ time, values, open = values, high = values, low = values, close = values }) {
    this.time = time;
    this.#columns = { open, high, low, close };
    const count = Math.floor(time.length / BLOCK);
    const blocks = { high: new Float64Array(count), low: new Float64Array(count), sum: new Float64Array(count) };
    for (let block = 0; block < count; block++) {
      const { high, low, sum } = this.#merge(block * BLOCK, (block + 1) * BLOCK);
      blocks.high[block] = high;
      blocks.low[block] = low;
      blocks.sum[block] = sum;
    }
    this.#blocks = blocks;
  }

  // The rows from `start` on for `length`, as one. Null if there are none.
  bucket(start, length) {
    const [first, end] = [countBefore(this.time, start), countBefore(this.time, start + length)];
    return first < end ? this.#merge(first, end) : null;
  }

  // Those in view, and one more on each side for a line to run to. They keep their edges while the view pans.
  buckets({ from, to }, length) {
    const buckets = [];
    const last = Math.min(countBefore(this.time, to), this.time.length - 1);
    let row = Math.max(countBefore(this.time, from) - 1, 0);
    row = countBefore(this.time, bucketStart(this.time[row], length));
    while (row <= last) {
      const start = bucketStart(this.time[row], length);
      const end = countBefore(this.time, start + length);
      const bucket = this.#merge(row, end);
      bucket.start = start;
      if (bucket.low <= bucket.high) buckets.push(bucket);
      row = end;
    }
    return buckets;
  }

  lastBefore(time) {
    return this.#columns.close[countBefore(this.time, time) - 1];
  }

  #merge(first, end) {
    const [columns, blocks] = [this.#columns, this.#blocks];
    let high = -Infinity;
    let low = Infinity;
    let sum = 0;
    for (let row = first; row < end;) {
      const whole = blocks !== undefined && row % BLOCK === 0 && row + BLOCK <= end;
      const source = whole ? blocks : columns;
      const index = whole ? row / BLOCK : row;
      // A hole is NaN, which no comparison lets in.
      if (source.high[index] > high) high = source.high[index];
      if (source.low[index] < low) low = source.low[index];
      sum += whole ? blocks.sum[index] : columns.close[index] || 0;
      row += whole ? BLOCK : 1;
    }
    const isLast = end === this.time.length;
    return { start: 0, open: columns.open[first], high, low, close: columns.close[end - 1], sum, isLast };
  }
}
