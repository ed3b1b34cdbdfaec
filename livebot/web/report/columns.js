// The trade table's columns: the fixed ones, and then the strategy's own.

import { numberLabel, timeLabel } from "../chart/labels.js";

const TWO_DECIMALS = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  signDisplay: "negative",
});

export const asText = (value) => (typeof value === "object" && value ? JSON.stringify(value) : String(value ?? ""));

// A column has a `label`, and gives a trade's `value` and `text`. Those with `inBrief` describe a picked trade.
export function tradeColumns(declared, trades) {
  const field = (label, name, format, more) => ({
    label,
    value: (trade) => trade[name],
    text: (trade) => (trade[name] == null ? "" : format(trade[name])),
    ...more,
  });
  const ifAny = (column) => (trades.some((trade) => column.value(trade) != null) ? [column] : []);
  const [money, left, signed, inBrief] = [TWO_DECIMALS.format, { align: "left" }, true, true];
  // Net comes early, so that a phone shows it without scrolling.
  return [
    field("#", "number", String),
    field("Symbol", "symbol", (symbol) => symbol.replace(/:\w+$/, ""), left),
    field("Side", "side", String, { ...left, inBrief }),
    field("Net", "net_pnl", money, { signed, inBrief }),
    field("Move %", "pnl_percent", money, { signed }),
    field("Entered", "entry_time", timeLabel, { ...left, inBrief }),
    field("Entry", "entry_price", numberLabel, { inBrief }),
    field("Exited", "exit_time", timeLabel, { ...left, inBrief }),
    field("Exit", "exit_price", numberLabel, { inBrief }),
    field("Reason", "exit_reason", String, { ...left, inBrief }),
    field("Stop", "stop_loss", numberLabel, { inBrief }),
    field("Take-profit", "take_profit", numberLabel, { inBrief }),
    field("MAE %", "mae", money),
    field("MFE %", "mfe", money),
    field("Size", "size_usd", money),
    field("Fees", "commission", money),
    field("Funding", "funding", money),
    ...ifAny(field("Tag", "tag", String, left)),
    ...declared.map(ownColumn),
  ];
}

function ownColumn({ key, label, align, tooltip_key: tooltipKey }) {
  const read = (trade, name) => (trade.display && Object.hasOwn(trade.display, name) ? trade.display[name] : null);
  return {
    label: label ?? key ?? "",
    align: ["right", "center"].includes(align) ? align : "left",
    isOwn: true,
    value: (trade) => read(trade, key),
    text: (trade) => asText(read(trade, key)),
    tooltip: (trade) => read(trade, tooltipKey),
  };
}
