// A chart of shares over time, with lanes and plots below it and overlaps shaded across all. Dragging selects a span.
"use strict";

const SHORTEST_DRAG = 6; // pixels
const TITLE_WIDTH = 52; // pixels that the word on a shaded overlap needs
const TIME_TICKS = [
  [86400 * 365, "{YYYY}"],
  [86400 * 28, "{MMM} {YYYY}"],
  [86400, "{D} {MMM}"],
  [3600, "{D} {MMM} {HH}:{mm}"],
  [60, "{HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0.001, "{mm}:{ss}.{fff}"],
];

class Timeline {
  /** `lines` are uPlot series with the name of a CSS variable as their `color`. */
  constructor(root, { title, lines, utc = false, onSelect, onHover }) {
    Object.assign(this, { root, onSelect, onHover });
    this.shades = el("div.overlay");
    this.selected = el("div.overlay");
    this.lanes = el("div");
    this.plots = el("div");
    this.marked = el("div.overlay");
    this.frame = el("div.plot", { role: "img", "aria-label": `${title} over time` });
    root.classList.add("timeline");
    root.append(this.shades, el("span.quantity", null, title), this.frame, this.lanes, this.plots, this.marked, this.selected);
    this.plot = new uPlot(this.options(lines, utc), [[], ...lines.map(() => [])], this.frame);
    new ResizeObserver(() => this.plot.setSize(this.size())).observe(this.frame);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.plot.redraw(false, true));
    this.listen();
  }

  size() {
    return { width: this.frame.clientWidth || 300, height: this.frame.clientHeight || 150 };
  }

  gutter() {
    return parseFloat(getComputedStyle(this.root).getPropertyValue("--gutter"));
  }

  options(lines, utc) {
    const font = `12px ${getComputedStyle(document.body).fontFamily}`;
    const axis = { font, stroke: () => themed("--soft"), ticks: { show: false }, grid: { stroke: () => themed("--line"), width: 1 } };
    // The last tick's text would be cut off by the edge.
    const fitting = (plot, ticks) => ticks.map((tick) => (plot.valToPos(tick, "x") > plot.bbox.width / uPlot.pxRatio - 30 ? null : tick));
    const ticks = (plot, times, _axis, _space, step) => {
      const format = uPlot.fmtDate(TIME_TICKS.find(([least]) => step >= least)?.[1] ?? "{ss}.{fff}");
      return times.map((time) => (time == null ? "" : format(date(time))));
    };
    const date = (time) => (utc ? uPlot.tzDate(new Date(time * 1000), "Etc/UTC") : new Date(time * 1000));
    return {
      ...this.size(),
      padding: [26, 0, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      tzDate: date,
      scales: { x: { auto: false }, y: { range: [0, 1] } },
      axes: [
        { ...axis, size: 28, space: (_plot, _axis, min, max) => (max - min > 43200 ? 100 : 70), filter: fitting, values: ticks },
        { ...axis, size: () => this.gutter(), splits: [0, 0.5, 1], values: (_, shares) => shares.map((share) => percent(share)) },
      ],
      series: [{}, ...lines.map(({ color, ...line }) => ({ width: 1.75, points: { show: false }, stroke: () => themed(color), ...line }))],
    };
  }

  /** A lane has a `name`, perhaps `thin`, and `spans` with `from`, `to` and any of `kind`, `color`, `text`, `title` and a `share` of its height. */
  draw({ from, to, data, overlaps, lanes, plots, mark }) {
    this.range = [from, to];
    this.plot.batch(() => {
      this.plot.setData(data, false);
      this.plot.setScale("x", { min: from, max: to });
    });
    const shown = (spans) => spans.filter((span) => span.to >= from && span.from <= to).map((span) => this.box(span));
    const lane = ({ name, thin, spans }) =>
      el(`div.lane.${thin ? "thin" : ""}`, null, el("span", { title: name }, name), el("div.track", null, shown(spans)));
    fill(this.lanes, lanes.map(lane));
    fill(this.plots, plots);
    fill(this.marked, shown(mark ? [{ from: mark, to: mark, kind: "mark" }] : []));
    const narrowest = ((to - from) * TITLE_WIDTH) / this.shades.clientWidth;
    const shade = ([start, end]) => ({ from: start, to: end, kind: "overlap", text: end - start >= narrowest && "overlap" });
    fill(this.shades, shown(overlaps.map(shade)));
    this.select(this.selection);
  }

  select(span) {
    this.selection = span;
    const visible = span && this.range && span.to >= this.range[0] && span.from <= this.range[1];
    fill(this.selected, visible ? this.box({ ...span, kind: "selection" }) : null);
  }

  box({ from, to, kind = "", color, text, title, share = 1 }) {
    const [start, end] = this.range;
    const [left, right] = [from, to].map((time) => Math.min(Math.max((time - start) / (end - start), 0), 1));
    const style = { left: percent(left, 3), width: percent(right - left, 3), top: share < 1 ? percent(1 - share, 1) : "", background: color ?? "" };
    return el(`div.${kind}`, { style, ...(title && { title }) }, text);
  }

  timeAt(event) {
    const { left, width } = this.shades.getBoundingClientRect();
    const [from, to] = this.range;
    return from + (to - from) * Math.min(Math.max((event.clientX - left) / width, 0), 1);
  }

  listen() {
    let drag = null;
    const dragged = (event) => {
      const [from, to] = [drag.time, this.timeAt(event)].sort((a, b) => a - b);
      return Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG && to > from ? { from, to } : null;
    };
    this.root.onpointerdown = (event) => {
      if (event.button || !this.range) return;
      drag = { x: event.clientX, time: this.timeAt(event), before: this.selection };
      this.root.setPointerCapture(event.pointerId);
    };
    this.root.onpointermove = (event) => {
      if (drag) this.select(dragged(event));
      if (this.range) this.onHover(this.timeAt(event));
    };
    this.root.onpointerup = (event) => {
      if (!drag) return;
      const span = dragged(event);
      drag = null;
      this.select(span);
      this.onSelect(span, this.timeAt(event));
    };
    this.root.onpointercancel = () => {
      if (drag) this.select(drag.before);
      drag = null;
    };
    this.root.onpointerleave = () => this.onHover(null);
  }
}

/** The lanes of the generations, and of each sensor. */
function sensorLanes(generations, sensors, end) {
  const starts = generations.map((each) => seconds(each.started));
  const spans = generations.map(({ generation, sensors }, index) => (
    { from: starts[index], to: starts[index + 1] ?? end, kind: "generation", text: `${generation}`, title: sensors.join(", ") }
  ));
  const lane = ([name, online]) => ({ name, thin: true, spans: online.map(([from, to]) => ({ from, to, kind: "online" })) });
  return [{ name: "Generation", spans }, ...Object.entries(sensors).filter(([, online]) => online.length).map(lane)];
}

/** Joins [time, class] steps into spans. One lasts `step`, or until the next if that comes within `reach`. */
function classSpans(steps, classes, step, reach) {
  const spans = [];
  for (const [time, name] of steps) {
    const last = spans.at(-1);
    const touches = last && time - last.to <= reach - step;
    if (touches) last.to = time;
    if (touches && last.title === name) last.to = time + step;
    else spans.push({ from: time, to: time + step, title: name, color: classColor(classes, name) });
  }
  return spans;
}
