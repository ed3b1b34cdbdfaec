// Candles, bars and lines, each drawn from buckets that know their `x`.

export function drawCandles(pen, { buckets, width, forming }, { y }) {
  const half = Math.max(Math.floor(width * 0.35), 1);
  for (const [color, rising] of [
    ["--up", true],
    ["--down", false],
  ]) {
    pen.ink(color);
    for (const { x, open, high, low, close, isLast } of buckets) {
      if (close >= open !== rising) continue;
      const [middle, top] = [Math.floor(x), y(Math.max(open, close))];
      const height = Math.max(y(Math.min(open, close)) - top, 1);
      pen.box(middle, y(high), 1, y(low) - y(high));
      pen.box(middle - half, top, 2 * half + 1, height);
      if (forming && isLast && height > 2) {
        pen.ink("--panel").box(middle - half + 1, top + 1, 2 * half - 1, height - 2);
      }
    }
  }
}

export function drawBars(pen, { buckets, width, color }, { y }) {
  pen.ink(color, 0.75);
  for (const { x, sum } of buckets) pen.box(x - width * 0.35, y(0), width * 0.7, y(sum) - y(0));
}

export function drawLine(pen, { buckets, color, style, thickness = 1 }, { y }) {
  const { context } = pen;
  pen.ink(color);
  context.beginPath();
  for (const { x, open, high, low, close } of buckets) {
    // A bucket that spans under a pixel needs only one point.
    if (y(low) - y(high) > 1) for (const value of [open, high, low]) context.lineTo(x, y(value));
    context.lineTo(x, y(close));
  }
  context.lineWidth = thickness;
  context.stroke();
  context.lineWidth = 1;
  if (style !== "area" || !buckets.length) return;
  context.beginPath();
  context.moveTo(buckets[0].x, y(0));
  for (const { x, close } of buckets) context.lineTo(x, y(close));
  context.lineTo(buckets.at(-1).x, y(0));
  pen.ink(color, 0.2).context.fill();
}
