// Plots of channels and spectra, for the dashboard and the report. Each has its usual range behind it.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const PLOT_WIDTH = 1000; // in the drawing's own units, of which its height has 100
const MARGIN = 0.08; // of a plot's range, above and below

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

function figure(value, unit) {
  const size = Math.abs(value);
  const text = size >= 1e7 || (size > 0 && size < 1e-3) ? value.toExponential(2) : `${Number(value.toPrecision(4))}`;
  return unit ? `${text} ${unit}` : text;
}

const usualText = ([low, high], unit) => (low === high ? figure(low, unit) : `${figure(low)} to ${figure(high, unit)}`);

/** The places of the points, in runs that have no gap longer than `reach`. */
function unbroken(xs, ys, reach) {
  const runs = [];
  xs.forEach((x, place) => {
    if (ys[place] == null) return;
    if (x - xs[runs.at(-1)?.at(-1)] <= reach) runs.at(-1).push(place);
    else runs.push([place]);
  });
  return runs;
}

/** `xs` are from 0 to 1. `low` and `high` are drawn as a band, and `usual` is such a pair of lists. */
function chart({ title, remark, xs, low, high, mean, usual, reach = Infinity }) {
  const inside = (values) => values.filter((value, place) => value != null && xs[place] >= -reach && xs[place] <= 1);
  const values = [...inside(low), ...inside(high), ...(usual?.ys.flat().filter((value) => value != null) ?? [])];
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const y = (value) => (most > least ? 100 * (MARGIN + ((1 - 2 * MARGIN) * (most - value)) / (most - least)) : 50);
  const trace = (places, at, ys) => places.map((place) => `${(at[place] * PLOT_WIDTH).toFixed(1)},${y(ys[place]).toFixed(1)}`).join("L");
  const band = (runs, at, [below, above]) => runs.map((run) => `M${trace(run, at, above)}L${trace([...run].reverse(), at, below)}Z`).join("");
  const runs = unbroken(xs, mean, reach);
  return el("figure.chart", null,
    el("figcaption", null, el("b", null, title), el("span.soft", null, remark)),
    el("div.scale.soft", null, values.length > 0 && [most, least].map((value) => el("span", null, figure(value)))),
    shape("svg", { viewBox: `0 0 ${PLOT_WIDTH} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      usual && shape("path", { class: "usual", d: band(unbroken(usual.xs, usual.ys[0], usual.reach ?? Infinity), usual.xs, usual.ys) }),
      shape("path", { class: "extent", d: band(runs, xs, [low, high]) }),
      shape("path", { class: "mean", d: runs.map((run) => `M${trace(run, xs, mean)}h0`).join("") })));
}

/** `past` is a view of the history. A gap of more than `period` between its steps breaks a line. */
function channelPlots(past, { from, to }, period) {
  // A step that is wide in this view is drawn across its width.
  const ends = past.step > (to - from) / 100 ? [0, past.step] : [0];
  const stepped = (values) => values.flatMap((value) => ends.map(() => value));
  const xs = past.times.flatMap((time) => ends.map((end) => (time + end - from) / (to - from)));
  const reach = (1.5 * past.step + 1.2 * period) / (to - from);
  const across = (range) => range && { xs: [0, 1], ys: range.map((value) => [value, value]) };
  const channel = ({ name, unit, usual, expected, low, high, mean }) => {
    const band = expected ? { xs, ys: expected.map(stepped), reach } : across(usual);
    const remark = expected ? "green: expected from the context" : usual && `usually ${usualText(usual)}`;
    return chart({ title: unit ? `${name} (${unit})` : name, remark, xs, low: stepped(low), high: stepped(high), mean: stepped(mean), usual: band, reach });
  };
  const novelty = stepped(past.novelty);
  return [
    novelty.some((value) => value != null) && chart({ title: "Novelty", remark: "1 is the alarm level", xs, low: novelty, high: novelty, mean: novelty, usual: across([0, 1]), reach }),
    past.channels.map(channel),
  ];
}

/** Its bands widen with frequency, and each gets the same room. */
function spectrumPlot({ name, hertz, decibels, usual }) {
  const xs = hertz.map((_, place) => place / Math.max(hertz.length - 1, 1));
  const plot = chart({ title: `${name}, spectrum (dB)`, xs, low: decibels, high: decibels, mean: decibels, usual: { xs, ys: usual } });
  const tick = (share) => el("span", null, `${Number(hertz[Math.round(share * (hertz.length - 1))].toPrecision(2))} Hz`);
  plot.classList.add("spectrum");
  plot.append(el("div.ticks.soft", null, [0, 1 / 3, 2 / 3, 1].map(tick)));
  return plot;
}

/** The lane of each step's rarest other prediction, if any step has one. */
function rareLanes(past, classes) {
  const spans = past.rare.map(([from, title]) => ({ from, to: from + past.step, title, color: classColor(classes, title) }));
  return spans.length ? [{ name: "Briefly", thin: true, spans }] : [];
}
