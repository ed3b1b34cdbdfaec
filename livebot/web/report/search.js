// Filters and sorts trades.

import { timeLabel } from "../chart/labels.js";

const FIGURE = /^([-+]?)[$€£¥]?\s?([-+]?)((?:\d[\d,]*\.?\d*|\.\d+)(?:e[-+]?\d+)?)([kKMB]\b)?/;
const MULTIPLES = { k: 1e3, K: 1e3, M: 1e6, B: 1e9 };
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

// Returns a function from a query to a test of trades. Each word of the query must match.
export function tradeFilter(columns) {
  const own = columns.filter(({ isOwn }) => isOwn);
  const texts = new Map();

  function textOf(trade) {
    if (!texts.has(trade)) {
      const times = [trade.entry_time, trade.exit_time].map(timeLabel);
      const names = [trade.symbol, trade.symbol.replace("/", ""), trade.side, trade.exit_reason, trade.tag ?? ""];
      const parts = [
        ...names,
        ...times,
        ...times.map((time) => time.slice(0, 4)),
        ...own.map(({ text }) => text(trade)),
      ];
      texts.set(trade, ` ${parts.join(" ")} `.toLowerCase());
    }
    return texts.get(trade);
  }

  // Digits alone must be a whole word, or "12" would find every trade of December.
  function matches(trade, word) {
    if (!/^#?\d+$/.test(word)) return textOf(trade).includes(word);
    return trade.number === Number(word.replace("#", "")) || textOf(trade).includes(` ${word} `);
  }

  return (query) => {
    const words = query.toLowerCase().match(/\S+/g) ?? [];
    return (trade) => words.every((word) => matches(trade, word));
  };
}

// Text such as "-$1,200", "3.5x" or "12 bars" counts as the number that it begins with.
function numberIn(value) {
  if (typeof value === "number") return value;
  const [, sign, innerSign, digits, multiple] = FIGURE.exec(String(value).trim().replace("−", "-")) ?? [];
  if (!digits) return NaN;
  return Number(digits.replaceAll(",", "")) * (MULTIPLES[multiple] ?? 1) * (sign + innerSign === "-" ? -1 : 1);
}

// Either way round, numbers come first, then words, and empty cells last. `direction` is 1 or -1.
export function sortedTrades(trades, column, direction) {
  const keyed = trades.map((trade) => {
    const value = column.value(trade) ?? "";
    const number = numberIn(value);
    const group = value === "" ? 2 : Number.isNaN(number) ? 1 : 0;
    return { trade, group, number, text: typeof value === "number" ? "" : column.text(trade) };
  });
  const byText = (a, b) => (a.text === b.text ? 0 : NATURAL_ORDER.compare(a.text, b.text));
  keyed.sort((a, b) => a.group - b.group || direction * (a.number - b.number || byText(a, b)));
  return keyed.map(({ trade }) => trade);
}
