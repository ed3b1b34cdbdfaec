// The trade table, a page at a time. Its rows are one stop for Tab, and the arrow keys move between them.

import { byId, element, toneOf } from "./dom.js";
import { sortedTrades, tradeFilter } from "./search.js";
import { explain, hideTooltip } from "./tooltip.js";

const PAGE_SIZE = 100;

export class TradeTable {
  #table = byId("trades");
  #trades;
  #columns;
  #onPick;
  #testOf;
  #sorted;
  #matching;
  #first = 0;
  #picked = null;

  constructor(trades, columns, onPick) {
    [this.#trades, this.#sorted, this.#columns, this.#onPick] = [trades, trades, columns, onPick];
    this.#testOf = tradeFilter(columns);
    this.#table.tHead.append(element("tr", {}, ...columns.map((column) => this.#heading(column))));
    byId("filter").oninput = () => this.#filter();
    byId("previous").onclick = () => this.#turnTo(this.#first - PAGE_SIZE);
    byId("next").onclick = () => this.#turnTo(this.#first + PAGE_SIZE);
    this.#filter();
  }

  // The trade so many rows from this one, as the table is sorted and filtered.
  neighbour(trade, rows) {
    return this.#matching[this.#matching.indexOf(trade) + rows];
  }

  // Null takes the mark away.
  mark(trade) {
    this.#picked = trade;
    const index = this.#matching.indexOf(trade);
    const first = index - (index % PAGE_SIZE);
    if (index >= 0 && first !== this.#first) this.#turnTo(first);
    const rows = [...this.#table.tBodies[0].rows];
    rows.forEach((row, at) => (row.ariaCurrent = this.#first + at === index ? "true" : null));
    if (index >= 0) this.#scrollTo(rows[index - first]);
  }

  // Within the table only: the page stays on the chart.
  #scrollTo(row) {
    const box = this.#table.parentElement;
    const [highest, lowest] = [
      row.offsetTop - this.#table.tHead.offsetHeight,
      row.offsetTop + row.offsetHeight - box.clientHeight,
    ];
    box.scrollTop = Math.max(lowest, Math.min(box.scrollTop, highest));
    this.#makeTabStop(row);
  }

  #heading(column) {
    const heading = element("th", { className: column.align ?? "" }, element("button", {}, column.label));
    heading.onclick = () => {
      const order = heading.ariaSort === "ascending" ? "descending" : "ascending";
      for (const other of heading.parentElement.children) other.ariaSort = other === heading ? order : null;
      this.#sorted = sortedTrades(this.#trades, column, order === "ascending" ? 1 : -1);
      this.#filter();
    };
    return heading;
  }

  #filter() {
    this.#matching = this.#sorted.filter(this.#testOf(byId("filter").value));
    this.#turnTo(0);
  }

  #turnTo(first) {
    this.#first = first;
    const rows = this.#matching.slice(first, first + PAGE_SIZE).map((trade) => this.#row(trade));
    this.#table.tBodies[0].replaceChildren(...rows);
    this.#table.parentElement.scrollTop = 0;
    this.#makeTabStop(rows[0]);
    hideTooltip();
    byId("page").textContent = rows.length
      ? `${first + 1}–${first + rows.length} of ${this.#matching.length}`
      : "No trades match";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_SIZE >= this.#matching.length;
  }

  #row(trade) {
    const row = element(
      "tr",
      { ariaCurrent: trade === this.#picked ? "true" : null },
      ...this.#columns.map((column) => tradeCell(column, trade)),
    );
    const keys = {
      Enter: () => this.#onPick(trade),
      " ": () => this.#onPick(trade),
      ArrowUp: () => row.previousSibling?.focus(),
      ArrowDown: () => row.nextSibling?.focus(),
      Home: () => row.parentElement.firstChild.focus(),
      End: () => row.parentElement.lastChild.focus(),
    };
    row.onclick = ({ target, pointerType }) => {
      // A finger cannot hover, so its tap on an explained cell asks for the explanation.
      if (pointerType !== "touch" || !target.matches(".explained")) this.#onPick(trade);
    };
    row.onfocus = () => this.#makeTabStop(row);
    row.onkeydown = (event) => {
      if (!Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    };
    return row;
  }

  #makeTabStop(row) {
    for (const stop of this.#table.querySelectorAll("tbody tr, .explained"))
      stop.tabIndex = row.contains(stop) ? 0 : -1;
  }
}

function tradeCell(column, trade) {
  const cell = element(
    "td",
    { className: column.signed ? toneOf(column.value(trade)) : (column.align ?? "") },
    column.text(trade),
  );
  if (cell.textContent.length > 30) cell.title = cell.textContent;
  const content = column.tooltip?.(trade);
  if (content) explain(cell, content);
  return cell;
}
