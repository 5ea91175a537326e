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

/**
 * `xs` are from 0 to 1. `low` and `high` are drawn as a band, and `usual` is such a pair of lists.
 * `levels` are lines across it, and `since` is the place from which it is shaded. `scale` bends the values.
 */
function chart({ title, remark, xs, low, high, mean, usual, levels = [], since, reach = Infinity, scale = (value) => value }) {
  const inside = (values) => values.filter((value, place) => value != null && xs[place] >= -reach && xs[place] <= 1);
  const values = [...inside(low), ...inside(high), ...(usual?.ys.flat().filter((value) => value != null) ?? [])];
  const [lowest, highest] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const near = levels.filter((level) => Math.abs(level - (lowest + highest) / 2) <= 1.5 * (highest - lowest)); // A far one would flatten the curve.
  const [least, most] = [Math.min(lowest, ...near), Math.max(highest, ...near)];
  const y = (value) => (most > least ? 100 * (MARGIN + ((1 - 2 * MARGIN) * (scale(most) - scale(value))) / (scale(most) - scale(least))) : 50);
  const trace = (places, at, ys) => places.map((place) => `${(at[place] * PLOT_WIDTH).toFixed(1)},${y(ys[place]).toFixed(1)}`).join("L");
  const band = (runs, at, [below, above]) => runs.map((run) => `M${trace(run, at, above)}L${trace([...run].reverse(), at, below)}Z`).join("");
  const runs = unbroken(xs, mean, reach);
  return el("figure.chart", null,
    el("figcaption", null, el("b", null, title), el("span.soft", null, [remark, near.length > 0 && "dashed: the limit"].filter(Boolean).join(" · "))),
    el("div.scale.soft", null, values.length > 0 && [most, least].map((value) => el("span", null, figure(value)))),
    shape("svg", { viewBox: `0 0 ${PLOT_WIDTH} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      since != null && shape("path", { class: "since", d: `M${(Math.max(since, 0) * PLOT_WIDTH).toFixed(1)},0V100H${PLOT_WIDTH}V0Z` }),
      usual && shape("path", { class: "usual", d: band(unbroken(usual.xs, usual.ys[0], usual.reach ?? Infinity), usual.xs, usual.ys) }),
      shape("path", { class: "extent", d: band(runs, xs, [low, high]) }),
      shape("path", { class: "mean", d: runs.map((run) => `M${trace(run, xs, mean)}h0`).join("") }),
      near.map((level) => shape("path", { class: "limit", d: `M0,${y(level).toFixed(1)}H${PLOT_WIDTH}` }))));
}

const across = (range) => range && { xs: [0, 1], ys: range.map((value) => [value, value]) };

/** Its scale is logarithmic, so that a large fault does not flatten the weeks before it. */
function noveltyPlot({ xs, mean, high, reach }) {
  return chart({ title: "Novelty", remark: "green: familiar", xs, low: mean, high, mean, usual: across([0, 1]), reach, scale: Math.log1p });
}

/** `past` is a view of the history. A gap of more than `period` between its steps breaks a line. */
function stepsOf(past, { from, to }, period) {
  // A step that is wide in this view is drawn across its width.
  const ends = past.step > (to - from) / 50 ? [0, past.step] : [0];
  const xs = past.times.flatMap((time) => ends.map((end) => (time + end - from) / (to - from)));
  return { xs, stepped: (values) => values.flatMap((value) => ends.map(() => value)), reach: (1.5 * past.step + 1.2 * period) / (to - from) };
}

function channelPlot(past, { name, unit, usual, expected, low, high, mean }, view, period, { levels, since } = {}) {
  const { xs, stepped, reach } = stepsOf(past, view, period);
  const band = expected ? { xs, ys: expected.map(stepped), reach } : across(usual);
  const remark = expected ? "green: expected from the context" : usual && `usually ${usualText(usual)}`;
  const shaded = since && (since - view.from) / (view.to - view.from);
  return chart({ title: unit ? `${name} (${unit})` : name, remark, xs, low: stepped(low), high: stepped(high), mean: stepped(mean), usual: band, levels, since: shaded, reach });
}

function channelPlots(past, view, period) {
  const { xs, stepped, reach } = stepsOf(past, view, period);
  return [
    past.novelty.some((value) => value != null) && noveltyPlot({ xs, mean: stepped(past.mean_novelty), high: stepped(past.novelty), reach }),
    past.channels.map((curve) => channelPlot(past, curve, view, period)),
  ];
}

/** Adds an axis of time to a plot that stands by itself. */
function withTimes(plot, { from, to }) {
  const parts = to - from > 3 * 86400 ? { day: "numeric", month: "short" } : { hour: "2-digit", minute: "2-digit", ...(to - from > 43200 ? { weekday: "short" } : to - from < 600 && { second: "2-digit" }) };
  const tick = (share) => el("span", null, new Date(1000 * (from + share * (to - from))).toLocaleString("en-GB", parts));
  plot.append(el("div.ticks.soft", null, [0, 1 / 3, 2 / 3, 1].map(tick)));
  return plot;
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

/** The lane of each step's rarest other prediction, if any step has one. Each is as high as its share, so blips stay low. */
function rareLanes(past, classes) {
  const spans = past.rare.map(([from, title], place) => ({ from, to: from + past.step, title, share: 2 * past.rare_shares[place], color: classColor(classes, title) }));
  return spans.length ? [{ name: "Briefly", spans }] : [];
}
