// Builds and updates the page. Strings only ever become text nodes, so nothing that a strategy or model says is markup.

export const byId = (id) => document.getElementById(id);

// `element("span.badge.good", {title: "x"}, "text", child)`; the attributes are optional.
export function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

// Changes only what differs, so that an update costs no focus, selection or half-made click.
export function show(parent, ...wanted) {
  const nodes = wanted.filter(Boolean).map((node) => (node instanceof Node ? node : document.createTextNode(node)));
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else if (node.nodeType === Node.ELEMENT_NODE) show(present, ...node.childNodes);
  });
}

// `columns` maps each heading to the function that gives its cell.
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return whenEmpty && element("p.note.muted", whenEmpty);
  const cells = (row) => Object.entries(columns).map(([name, cell]) => element("td", { "data-name": name }, cell(row) ?? "–"));
  return element(
    "table",
    element("thead", element("tr", ...Object.keys(columns).map((name) => element("th", name)))),
    element("tbody", ...rows.map((row) => element("tr", ...cells(row)))),
  );
}

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? null : format(value));
};
const CENTS = { minimumFractionDigits: 2, maximumFractionDigits: 2 };

export const number = formatter({ maximumSignificantDigits: 8 });
export const money = formatter(CENTS);
export const signed = formatter({ ...CENTS, signDisplay: "exceptZero" });
export const percent = formatter({ style: "percent" });
export const moment = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");
export const toneOf = (amount) => (amount >= 0.005 ? "good" : amount <= -0.005 ? "bad" : "");
export const gain = (amount) => element(`span.${toneOf(amount)}`, signed(amount));
export const badge = (text, tone = "muted") => element(`span.badge.${tone}`, text);
export const prose = (text) => element("span.prose", text);
export const words = (name) => name.replaceAll("_", " ");
export const pair = (symbol) => symbol.split(":")[0];
export const runnerName = (runner) => runner?.replace(/:\w+\//, " ") || null;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}
