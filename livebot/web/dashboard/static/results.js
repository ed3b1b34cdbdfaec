// Closed trades in total, and by symbol, exit reason and day.

import { element, gain, money, number, pair, percent, signed, table } from "./dom.js";

const FIGURES = {
  Net: ([, totals]) => gain(totals.net_profit),
  Fees: ([, totals]) => money(totals.fees),
  Funding: ([, totals]) => signed(totals.funding),
  Trades: ([, totals]) => number(totals.trades),
  "Round trips": ([, totals]) => number(totals.round_trips),
  Won: ([, totals]) => percent(totals.win_rate_pct / 100),
};

export function results({ total, symbol, exit_reason, day }) {
  if (!total.trades) return element("p.note.muted", "No closed trades.");
  const by = (heading, groups, label = String) => table(groups, { [heading]: ([name]) => label(name), ...FIGURES });
  return element(
    "div.results",
    by("Total", [["All trades", total]]),
    by("Symbol", symbol, pair),
    by("Exit reason", exit_reason),
    by("Day (UTC)", day.toReversed()),
  );
}
