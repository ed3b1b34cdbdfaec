// Builds the page's elements. Strings become text nodes, so nothing is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Keeps right-to-left text from reordering its neighbours.
export const isolated = (text) => element("bdi", {}, text);

export const toggle = (label, pressed, onclick) => element("button", { ariaPressed: String(pressed), onclick }, label);

export const toneOf = (value) => (value > 0 ? "gain" : value < 0 ? "loss" : "");

// A label and its value, for a <dl>.
export function fact(label, text, tone = "") {
  return element("div", {}, element("dt", {}, isolated(label)), element("dd", { className: tone }, isolated(text)));
}

// Each row's first cell is its name.
export function fillTable(table, [headers, rows]) {
  const cell = (text) => element("td", { className: /^-\d/.test(text) ? "loss" : "" }, text);
  const row = ([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row", title: name }, name), ...cells.map(cell));
  const body = element("tbody", {});
  for (const cells of rows) body.append(row(cells));
  table.replaceChildren(
    element("thead", {}, element("tr", {}, ...headers.map((text) => element("th", {}, text)))),
    body,
  );
}
