// What the dashboard and the report share. Elements are made only by `el`, so no text is ever parsed as HTML.
"use strict";

// After the first ten, each colour is the one farthest in OKLab from those before it.
const PALETTE = [
  "#3b82f6", "#f08c1a", "#a35bea", "#12b5a0", "#e8559c", "#84b82a", "#22b8e0", "#b07a4a", "#e5484d", "#d6bb18",
  "#007000", "#585080", "#d8c0f8", "#28f0b0", "#785010", "#108080", "#a03088", "#d888f8", "#609038", "#f8c098",
  "#70e0f8", "#0058c0", "#a0c8a0", "#906898", "#90a0f8", "#7048c0", "#884050", "#a0e058", "#c898c0", "#b0a050",
];
const LIST = new Intl.ListFormat("en-GB");
const NO_CLASS = "#8b95a5";
const EVENT_TONES = { sensor_dead: "warn", outage: "bad", overlap_abandoned: "warn", drift: "warn", trend_started: "warn", sensor_suspect: "warn", sensor_changed: "warn", handover_ready: "good", handover_withdrawn: "warn", limit_exceeded: "warn", alarm_cleared: "good" };

const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const seconds = (iso) => Date.parse(iso) / 1000;
const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const listed = (names) => LIST.format(names);

/** `tag` may carry classes, as in "p.soft". Children that are null or false are left out. */
function el(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  const { style, ...rest } = properties ?? {};
  node.classList.add(...classes.filter(Boolean));
  Object.assign(node.style, style);
  for (const [key, value] of Object.entries(rest)) {
    if (key.includes("-")) node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

const ids = (nodes) => new Set([...nodes].map((node) => node.id));

/** Changes only what differs, so that a tap, the focus, a selection and a scroll position outlast an update. An element with an id stays the same one. */
function fill(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : document.createTextNode(child)));
  wanted.forEach((node, index) => {
    while (node.id && ids(parent.children).has(node.id) && parent.childNodes[index].id !== node.id) parent.childNodes[index].remove();
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.id && old.id !== node.id && ids(wanted).has(old.id)) old.before(node);
    else if (node.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode())) {
      Object.assign(old, { onclick: node.onclick, onkeydown: node.onkeydown });
      fill(old, ...node.childNodes);
    } else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function classColor(classes, name) {
  const index = classes.indexOf(name);
  return index < 0 ? (name === "unfamiliar" ? themed("--bad") : NO_CLASS) : (PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 50% ${index % 2 ? 42 : 66}%)`);
}

const alarmColor = (level) => (level === "alarm" ? "var(--bad)" : "var(--amber)");
const dot = (background) => el("span.dot", { style: { background } });
const legend = (classes, names = classes) => names.map((name) => el("span", null, dot(classColor(classes, name)), name));
const meter = (share, background) => el("div.meter", null, el("div", { style: { width: percent(share ?? 0, 1), background } }));
const notes = (lines) => lines.length > 0 && el("ul.notes", null, lines.map(([tone, text]) => el(`li.${tone}`, null, text)));
const facts = (pairs) => el("div.facts", null, pairs.map(([value, name]) => el("div", null, el("b", null, value), el("span.soft", null, name))));

function duration(span) {
  const [size, unit] = span >= 172800 ? [86400, "days"] : span >= 7200 ? [3600, "h"] : span >= 120 ? [60, "min"] : [1, "s"];
  return `${Math.round(span / size)} ${unit}`;
}

/** A heading that ends in # is over a column of numbers. */
function table(headings, rows) {
  const kinds = headings.map((heading) => (heading.endsWith("#") ? "number" : ""));
  const head = el("tr", null, headings.map((heading, column) => el(`th.${kinds[column]}`, null, heading.replace(/#$/, ""))));
  const body = rows.map((row) => el("tr", null, row.map((cell, column) => el(`td.${kinds[column]}`, null, cell))));
  return el("div.scroll", null, el("table", null, el("thead", null, head), el("tbody", null, body)));
}

function eventTone({ event, level }) {
  return ["alarm_raised", "alarm_changed"].includes(event) ? (level === "alarm" ? "bad" : "warn") : (EVENT_TONES[event] ?? "");
}

function eventItems(events, format) {
  const item = (event) =>
    el("li", { title: event.event }, el("time", null, format(seconds(event.time))), el(`span.${eventTone(event)}`, null, event.text));
  return events.length ? events.map(item) : el("li.soft", null, "Nothing has happened yet.");
}

function rejectRows(rejects) {
  return Object.entries(rejects).flatMap(([origin, causes]) => Object.entries(causes).map(([cause, times]) => [origin, cause, count(times)]));
}
