// A table of results by two parameters. Each cell holds the best-ranked of the runs that fall in it.

import { byId, element, fact, isolated } from "../report/dom.js";

const MOST_BANDS = 12;
const NO_AXIS = -1;

// Many numbers are merged into bands of neighbours. Other values have no neighbours, so each keeps its own.
function bandsOf(axes, index) {
  if (index === NO_AXIS) return { name: "", labels: [""], of: () => 0 };
  const { name, labels, numeric } = axes[index];
  const width = numeric ? Math.ceil(labels.length / MOST_BANDS) : 1;
  const names = Array.from({ length: Math.ceil(labels.length / width) }, (_, band) => {
    const members = labels.slice(band * width, (band + 1) * width);
    return members.length > 1 ? `${members[0]} to ${members.at(-1)}` : members[0];
  });
  return { name, labels: names, of: (run) => Math.floor(run.point[index] / width) };
}

// Runs come in order of rank, so the first in a cell is its best.
function cellsOf(runs, across, down) {
  const cells = down.labels.map(() => across.labels.map(() => null));
  runs.forEach((run, index) => {
    const cell = (cells[down.of(run)][across.of(run)] ??= { run, rank: index + 1, count: 0 });
    cell.count++;
  });
  return cells;
}

function showCell({ run, rank, count }, { axes, figures }) {
  byId("cell").replaceChildren(
    fact("Rank", count > 1 ? `${rank}, the best of ${count} here` : String(rank)),
    ...axes.map(({ name, labels }, index) => fact(name, labels[run.point[index]])),
    ...(run.liquidated ? [fact("Liquidated", "yes", "loss")] : []),
    ...figures.map(({ label }, index) => fact(label, run.texts[index])),
  );
}

function drawHeatMap(report) {
  const chosen = (id) => Number(byId(id).value);
  const [across, down] = ["across", "down"].map((id) => bandsOf(report.axes, chosen(id)));
  const cells = cellsOf(report.views[chosen("view")].runs, across, down);
  const figure = chosen("figure");
  const { par, lowIsGood } = report.figures[figure];
  const lead = ({ run }) => (run.liquidated ? 0 : ((run.values[figure] ?? par) - par) * (lowIsGood ? -1 : 1));
  const filled = cells.flat().filter(Boolean);
  const widest = filled.reduce((most, cell) => Math.max(most, Math.abs(lead(cell))), 0);

  function pick(cell) {
    for (const each of filled) each.button.ariaPressed = String(each === cell);
    showCell(cell, report);
  }

  for (const cell of filled) {
    const className = cell.run.liquidated ? "liquidated" : lead(cell) > 0 ? "good" : lead(cell) < 0 ? "bad" : "";
    const text = cell.run.liquidated ? "liquidated" : cell.run.texts[figure];
    cell.button = element("button", { className, onclick: () => pick(cell) }, text);
    cell.button.style.setProperty("--strength", widest && Math.abs(lead(cell)) / widest);
  }
  const heading = (scope, ...parts) => element("th", { scope }, ...parts);
  const corner = heading("col", ...(down.name ? [isolated(`${down.name}\u00a0↓`), " "] : []), isolated(`${across.name}\u00a0→`));
  const row = (label, index) =>
    element("tr", {}, heading("row", label), ...cells[index].map((cell) => element("td", {}, cell?.button ?? "")));
  byId("heat").replaceChildren(
    element("thead", {}, element("tr", {}, corner, ...across.labels.map((label) => heading("col", label)))),
    element("tbody", {}, ...down.labels.map(row)),
  );
  pick(filled.find((cell) => cell.rank === 1));
}

export function showHeatMap(report) {
  const optionsOf = (names) => names.map((name, index) => new Option(name, index));
  const names = report.axes.map((axis) => axis.name);
  const [across, down] = [byId("across"), byId("down")];
  across.append(...optionsOf(names));
  down.append(...optionsOf(names), new Option("nothing", NO_AXIS));
  byId("figure").append(...optionsOf(report.figures.map((figure) => figure.label)));
  byId("view").append(...optionsOf(report.views.map((view) => view.name)));

  const varied = [...names.keys()].filter((index) => report.axes[index].labels.length > 1);
  const other = (select) => varied.find((index) => index !== Number(select.value));
  across.value = varied[0] ?? 0;
  down.value = other(across) ?? NO_AXIS;
  for (const select of document.querySelectorAll("select")) {
    select.onchange = () => {
      if (across.value === down.value) {
        if (select === down && other(down) !== undefined) across.value = other(down);
        else down.value = other(across) ?? NO_AXIS;
      }
      drawHeatMap(report);
    };
  }
  drawHeatMap(report);
}
