// The tables of figures, whose text is the terminal's.

import { byId, element, fact, fillTable, toggle } from "./dom.js";

export function showFigures({ breakdowns, periods, summary }) {
  for (const [title, content] of Object.entries(breakdowns)) {
    const table = element("table", { className: "figures" });
    fillTable(table, content);
    const bar = element("div", { className: "bar" }, element("h2", {}, title));
    byId("breakdowns").append(element("section", {}, bar, element("div", { className: "scroll" }, table)));
  }
  showPeriods(periods);
  byId("summary").append(...summary.map((pair) => fact(...pair)));
}

function showPeriods(periods) {
  const buttons = Object.keys(periods).map((name) => [
    name,
    toggle(name[0].toUpperCase() + name.slice(1), false, () => choose(name)),
  ]);
  function choose(chosen) {
    for (const [name, button] of buttons) button.ariaPressed = String(name === chosen);
    fillTable(byId("periods"), periods[chosen]);
  }
  byId("period").append(...buttons.map(([, button]) => button));
  choose("month");
}
