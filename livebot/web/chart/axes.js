// The time axis, each pane's value axis, and their grid.

import { DAY, MINUTE, numberLabel, timeLabel } from "./labels.js";
import { crisp, LINE_HEIGHT } from "./pen.js";

export const TIME_AXIS_HEIGHT = 22;

const TICK_PIXELS = 80;
const TICK_MINUTES = [1, 2, 5, 15, 30, 60, 120, 240, 360, 720, 1440, 2880, 4320, 10080, 20160];
const TICK_MONTHS = [1, 2, 3, 4, 6, 12, 24, 60];

function timeTicks({ from, to, width }) {
  const least = ((to - from) / width) * TICK_PIXELS;
  const step = TICK_MINUTES.find((minutes) => minutes * MINUTE >= least) * MINUTE;
  const ticks = [];
  if (step) {
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      ticks.push({ time, label: time % DAY ? timeLabel(time).slice(11) : timeLabel(time).slice(0, 10) });
    }
    // Where no midnight is in view, the first tick names the day.
    if (ticks.length && ticks.every(({ time }) => time % DAY)) ticks[0].label = timeLabel(ticks[0].time);
    return ticks;
  }
  const months = TICK_MONTHS.find((count) => count * 30 * DAY >= least) ?? 120;
  for (let month = 0, time = from; time < to; month += months) {
    time = Date.UTC(new Date(from).getUTCFullYear(), month);
    if (time >= from && time < to) ticks.push({ time, label: timeLabel(time).slice(0, 7) });
  }
  return ticks;
}

export function drawTimeAxis(pen, view, areas) {
  let free = 0;
  for (const { time, label } of timeTicks(view)) {
    const x = crisp(view.x(time));
    for (const { top, bottom } of areas) pen.ink("--grid").line(x, top, x, bottom);
    const left = Math.max(x - pen.measure(label) / 2, 0);
    if (left < free) continue;
    pen.ink("--muted").text(label, left, pen.height - TIME_AXIS_HEIGHT / 2 + 1);
    free = left + pen.measure(label) + 8;
  }
}

// A number is left out where one of the `tagged` heights would half cover it.
export function drawValueAxis(pen, { low, high, y, top, bottom, width }, tagged) {
  const least = (high - low) * Math.min(40 / (bottom - top), 0.4);
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * [1, 2, 2.5, 5, 10].find((times) => unit * times >= least);
  for (let count = 0, tick = Math.ceil(low / step); count < 50 && tick * step < high; count++, tick++) {
    const at = crisp(y(tick * step));
    pen.ink("--grid").line(0, at, width, at);
    if (tagged.some((other) => Math.abs(other - at) < LINE_HEIGHT - 2)) continue;
    pen.ink("--muted").text(numberLabel(tick * step), width + 6, at);
  }
  pen.ink("--muted", 0.5).line(0, crisp(bottom), width, crisp(bottom));
}
