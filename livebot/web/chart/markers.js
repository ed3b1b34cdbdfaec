// The marks of entries and exits.

import { bucketStart, countBefore } from "./buckets.js";

const CROWDED_PIXELS = 12; // for each marker, below which they are thinned out
const TRIANGLES = { up: [[0, 0], [-6, 10], [6, 10]], down: [[0, 0], [-6, -10], [6, -10]] }; // the tip is at the price

// Oldest first. A position that is still open has only its entry.
export function tradeMarkers(trades, step) {
  const markers = trades.flatMap((trade) => {
    const at = (time, price) => ({ time: bucketStart(time, step), price, trade });
    const entry = {
      ...at(trade.entry_time, trade.entry_price),
      color: "--accent",
      shape: trade.side === "long" ? "up" : "down",
    };
    if (trade.exit_time === undefined) return [entry];
    const color = trade.net_pnl < 0 ? "--down" : "--up";
    return [entry, { ...at(trade.exit_time, trade.exit_price), color, shape: "dot", from: entry }];
  });
  return markers.sort((a, b) => a.time - b.time);
}

// Where markers would bury the candles, only some are drawn, and smaller, until the view narrows. Returns those drawn.
export function drawMarkers(pen, markers, view, { y }) {
  const indexAt = (time) => countBefore(markers, time, (marker) => marker.time);
  const [first, end] = [indexAt(view.from - view.step), indexAt(view.to)];
  const room = Math.floor(view.width / CROWDED_PIXELS);
  const crowded = end - first > room;
  let shown = [];
  if (crowded) {
    const gap = ((view.to - view.from) / room) * 1.5;
    for (let index = first; index < end; index = indexAt(bucketStart(markers[index].time, gap) + gap + 1)) {
      shown.push(markers[index]);
    }
  } else shown = markers.slice(first, end);
  return shown.map((marker) => drawMarker(pen, marker, view, y, crowded ? 0.7 : 1));
}

export function drawMarker(pen, marker, view, y, size) {
  const { context } = pen;
  const { time, price, color, shape, from } = marker;
  const [x, at] = [view.candleX(time), y(price)];
  pen.ink(color);
  if (from && size >= 1) pen.line(view.candleX(from.time), y(from.price), x, at, [4, 3]);
  context.beginPath();
  if (shape === "dot") context.arc(x, at, 4.5 * size, 0, 2 * Math.PI);
  else for (const [right, down] of TRIANGLES[shape]) context.lineTo(x + right * size, at + down * size);
  context.closePath();
  context.fill();
  pen.ink("--text").context.stroke();
  return { marker, x, y: at };
}
