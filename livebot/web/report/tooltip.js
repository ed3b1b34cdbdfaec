// The explanation that a strategy gives for a cell of its own.

import { asText } from "./columns.js";
import { byId, element } from "./dom.js";

export function explain(cell, content) {
  cell.classList.add("explained");
  cell.onpointerenter = cell.onfocus = () => showTooltip(cell, content);
  cell.onblur = hideTooltip;
  cell.onpointerleave = ({ pointerType }) => pointerType === "mouse" && hideTooltip();
  cell.onkeydown = ({ key }) => {
    if (key === "Escape") hideTooltip();
  };
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

function tooltipRow(row) {
  const ranges = Array.isArray(row?.ranges) ? row.ranges : [];
  const range = (each) => element(each?.matched ? "mark" : "span", {}, asText(each?.text));
  return element(
    "p",
    {},
    element("span", {}, asText(row?.label)),
    element("b", {}, asText(row?.value)),
    ...ranges.map(range),
  );
}

function showTooltip(cell, content) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...(Array.isArray(content.rows) ? content.rows.map(tooltipRow) : [asText(content)]));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const box = cell.getBoundingClientRect();
  const fitsBelow = box.bottom + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(box.left, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${scrollY + (fitsBelow ? box.bottom : Math.max(0, box.top - tooltip.offsetHeight))}px`;
}
