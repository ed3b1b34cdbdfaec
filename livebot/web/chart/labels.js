// Times and numbers as text. All times are UTC, in milliseconds.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const PLAIN = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

export const timeLabel = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");

export function numberLabel(value) {
  if (!Number.isFinite(value)) return "–";
  return (Math.abs(value) >= 1e7 ? COMPACT : PLAIN).format(value + 0); // adding 0 turns -0 into 0
}

// As a timeframe is written: 5m, 4h, 3d.
export function lengthLabel(length) {
  const [unit, letter] = length % DAY === 0 ? [DAY, "d"] : length % HOUR === 0 ? [HOUR, "h"] : [MINUTE, "m"];
  return `${length / unit}${letter}`;
}
