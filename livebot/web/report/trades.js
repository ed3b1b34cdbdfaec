// The trade table: one page at a time, sortable, with the strategy's own columns and tooltips.
"use strict";

const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so nothing is ever parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const asText = (value) => (typeof value === "object" && value ? JSON.stringify(value) : String(value ?? ""));
const asList = (value) => (Array.isArray(value) ? value : []);
const twoDecimals = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const money = (value) => twoDecimals.format(value);
const price = (value) => (value === null ? "" : Chart.number(value));

function tradeColumns(declared, trades) {
  const field = (label, name, format = asText, more = {}) => ({ label, value: (trade) => trade[name], format, ...more });
  const own = (trade, key) => (trade.display && Object.hasOwn(trade.display, key) ? trade.display[key] : null);
  const left = { align: "left" };
  return [
    field("#", "number"),
    field("Symbol", "symbol", asText, left),
    field("Side", "side", asText, left),
    field("Entered", "entry_time", Chart.time, left),
    field("Entry", "entry_price", price),
    field("Exited", "exit_time", Chart.time, left),
    field("Exit", "exit_price", price),
    field("Size", "size_usd", money),
    field("Move %", "pnl_percent", money, { signed: true }),
    field("Fees", "commission", money),
    field("Funding", "funding", money),
    field("Net", "net_pnl", money, { signed: true }),
    field("Reason", "exit_reason", asText, left),
    ...(trades.some((trade) => trade.tag) ? [field("Tag", "tag", asText, left)] : []),
    ...declared.map(({ key, label, align, tooltip_key: tooltipKey }) => ({
      label: label ?? key ?? "",
      align: ["right", "center"].includes(align) ? align : "left",
      value: (trade) => own(trade, key),
      format: asText,
      tooltip: (trade) => own(trade, tooltipKey),
    })),
  ];
}

function showTooltip(cell, content) {
  const range = (each) => element(each?.matched ? "mark" : "span", {}, asText(each?.text));
  const row = (each) =>
    element("p", {}, element("span", {}, asText(each?.label)), element("b", {}, asText(each?.value)), ...asList(each?.ranges).map(range));
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...(Array.isArray(content.rows) ? content.rows.map(row) : [asText(content)]));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const box = cell.getBoundingClientRect();
  const fitsBelow = box.bottom + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(box.left, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${fitsBelow ? box.bottom : Math.max(0, box.top - tooltip.offsetHeight)}px`;
}

function tradeCell(column, trade) {
  const value = column.value(trade);
  const cell = element("td", { className: column.align ?? "" }, column.format(value));
  if (column.signed && value) cell.classList.add(value > 0 ? "gain" : "loss");
  if (cell.textContent.length > 40) cell.title = cell.textContent;
  const content = column.tooltip?.(trade);
  if (content) {
    cell.classList.add("explained");
    cell.tabIndex = 0;
    cell.onpointerenter = cell.onfocus = () => showTooltip(cell, content);
    cell.onpointerleave = cell.onblur = () => (byId("tooltip").hidden = true);
  }
  return cell;
}

// Formatted numbers such as "-0.45%" sort by their value.
function sortKey(value) {
  const number = typeof value === "number" ? value : /^[-+]?[\d,.]+%?$/.test(value) ? parseFloat(value.replaceAll(",", "")) : NaN;
  return { number: Number.isNaN(number) ? Infinity : number, text: Number.isNaN(number) ? asText(value) : "" };
}

function showTrades(trades, declared, onPick) {
  const PAGE_SIZE = 100;
  const table = byId("trades");
  const columns = tradeColumns(declared, trades);
  let [sorted, matching, first] = [trades, trades, 0];

  function turnTo(start) {
    first = start;
    const rows = matching.slice(first, first + PAGE_SIZE).map((trade) => {
      const onkeydown = (event) => event.key === "Enter" && onPick(trade);
      const cells = columns.map((column) => tradeCell(column, trade));
      return element("tr", { tabIndex: 0, onclick: () => onPick(trade), onkeydown }, ...cells);
    });
    table.tBodies[0].replaceChildren(...rows);
    table.parentElement.scrollTop = 0;
    byId("page").textContent = rows.length ? `${first + 1}–${first + rows.length} of ${matching.length}` : "No trades";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_SIZE >= matching.length;
  }

  function filter() {
    const words = byId("filter").value.toLowerCase().split(" ");
    matching = sorted.filter(({ symbol, side, exit_reason: reason, tag }) => {
      const text = `${symbol} ${side} ${reason} ${tag ?? ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    turnTo(0);
  }

  function sort(column, heading) {
    const order = heading.ariaSort === "ascending" ? "descending" : "ascending";
    for (const other of heading.parentElement.children) other.ariaSort = other === heading ? order : null;
    const keyed = trades.map((trade) => ({ trade, ...sortKey(column.value(trade)) }));
    keyed.sort((a, b) => a.number - b.number || (a.text > b.text) - (a.text < b.text));
    sorted = (order === "ascending" ? keyed : keyed.reverse()).map(({ trade }) => trade);
    filter();
  }

  const headings = columns.map((column) => {
    const heading = element("th", { className: column.align ?? "" }, element("button", {}, column.label));
    heading.onclick = () => sort(column, heading);
    return heading;
  });
  table.tHead.append(element("tr", {}, ...headings));
  byId("filter").oninput = filter;
  byId("previous").onclick = () => turnTo(first - PAGE_SIZE);
  byId("next").onclick = () => turnTo(first + PAGE_SIZE);
  turnTo(0);
}
