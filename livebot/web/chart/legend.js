// The readout above a pane. Each item keeps its place as the cursor moves, and a narrow chart takes more lines.

import { numberLabel } from "./labels.js";
import { LINE_HEIGHT } from "./pen.js";

const GAP = 10;
const PRICES = { O: "open", H: "high", L: "low", C: "close" };

export class Legend {
  #items;

  // An item has a `color`, `read(start, length)` for its text, and the `widest` text that this can give.
  constructor(pen, items, top) {
    let [x, y] = [0, top + LINE_HEIGHT / 2 + 4];
    this.#items = items.map((item) => {
      const width = pen.measure(item.widest);
      if (x > 0 && x + width > pen.width) [x, y] = [0, y + LINE_HEIGHT];
      const placed = { ...item, x, y };
      x += width + GAP;
      return placed;
    });
    this.bottom = y + LINE_HEIGHT / 2 + 2;
  }

  // Returns the texts.
  draw(pen, start, length) {
    return this.#items.map(({ read, color, x, y }) => {
      const text = read(start, length);
      pen.ink(color).text(text, x, y);
      return text;
    });
  }
}

export function candleItems({ rows, forming }) {
  const prices = Object.entries(PRICES).map(([letter, name]) =>
    numberItem(letter, "--text", rows, (start, length) => rows.bucket(start, length)?.[name]),
  );
  const read = (start, length) => (rows.bucket(start, length)?.isLast ? "forming" : "");
  return forming ? [...prices, { color: "--muted", widest: "forming", read }] : prices;
}

export function seriesItem({ label, color, rows, style }) {
  const sum = (start, length) => rows.bucket(start, length)?.sum;
  const latest = (start, length) => rows.lastBefore(start + length);
  return numberItem(label, color, rows, style === "bars" ? sum : latest);
}

function numberItem(label, color, rows, value) {
  const widest = `${label} ${widestNumber(rows.bucket(0, Infinity))}`;
  return { color, widest, read: (start, length) => `${label} ${numberLabel(value(start, length))}` };
}

// As wide as any number between the bucket's low and high can be.
function widestNumber(bucket) {
  const { low = 0, high = 0 } = bucket ?? {};
  const size = Math.min(Math.max(Math.abs(low), Math.abs(high)) || 1, 1e6);
  return numberLabel((low < 0 ? -1.234567 : 1.234567) * 10 ** Math.floor(Math.log10(size)));
}
