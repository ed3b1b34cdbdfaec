// The top of the page: what was run, how it did, and what to know before believing it.

import { byId, element, fact, isolated } from "./dom.js";

export function showHeading({ title, about }) {
  document.title = `Backtest: ${title}`;
  byId("title").replaceChildren(isolated(title));
  byId("subtitle").replaceChildren(...about.flatMap((part) => [" · ", isolated(part)]).slice(1));
}

export function showVerdict({ alarms, cards, setup, parameters, notes }) {
  byId("alarms").append(...alarms.map((text) => element("p", { className: "alarm", role: "alert" }, text)));
  for (const { label, figure, detail, tone } of cards) {
    const card = fact(label, figure, tone);
    card.lastChild.append(element("small", {}, detail));
    byId("cards").append(card);
  }
  byId("setup").append(...setup.map((pair) => fact(...pair)));
  byId("parameters").append(
    fact("Parameters", parameters.length ? "" : "none"),
    ...parameters.map((pair) => fact(...pair)),
  );
  byId("notes").hidden = !notes.length;
  byId("notes").lastChild.append(...notes.map((note) => element("li", {}, note)));
}
