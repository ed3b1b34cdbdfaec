// The readout above a pane. Each item keeps its place as the cursor moves, and a narrow chart takes more lines.

import { LINE_HEIGHT } from "./pen.js";

const GAP = 10;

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
