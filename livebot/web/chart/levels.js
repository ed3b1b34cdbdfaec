// Lines at prices, such as a stop, with labels that never cover each other.

import { numberLabel } from "./labels.js";
import { crisp, LINE_HEIGHT } from "./pen.js";

// Gives each level's label its height, `at`. Where not all fit, those nearest to `price` are kept.
export function placeLabels(levels, { y, top, bottom }, price) {
  const nearest = levels.toSorted((a, b) => Math.abs(a.price - price) - Math.abs(b.price - price));
  const kept = nearest.slice(0, Math.floor((bottom - top) / LINE_HEIGHT));
  const labels = kept.map((level) => ({ ...level, at: y(level.price) })).sort((a, b) => a.at - b.at);
  let edge = top - LINE_HEIGHT / 2;
  for (const label of labels) edge = label.at = Math.max(label.at, edge + LINE_HEIGHT);
  edge = bottom + LINE_HEIGHT / 2;
  for (const label of labels.toReversed()) edge = label.at = Math.min(label.at, edge - LINE_HEIGHT);
  return labels;
}

export function drawLevels(pen, levels, labels, { low, high, y, width }) {
  for (const { price, color, dash = [5, 4] } of levels) {
    if (price >= low && price <= high) pen.ink(color).line(0, crisp(y(price)), width, crisp(y(price)), dash);
  }
  for (const { price, color, label, at } of labels) {
    const arrow = price > high ? "↑" : price < low ? "↓" : "";
    if (label || arrow) pen.tag([arrow, label].filter(Boolean).join(" "), 2, at, "--panel", color);
    pen.tag(numberLabel(price), width + 2, at, color);
  }
}
