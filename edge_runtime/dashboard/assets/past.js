// The card with the timeline: which time it shows, its plots, and why a moment was predicted as it was.
"use strict";

const SPANS = [["5 min", 300], ["1 hour", 3600], ["1 day", 86400], ["1 week", 604800]];
const [SHORTEST_VIEW, LONGEST_VIEW] = [5, 2 * 365 * 86400]; // seconds
const SOONEST_AGAIN = 2; // seconds between two fetches of the same plots
const HINT = "Tap a moment to see why. Drag across a span to label it.";

class PastCard {
  /** `call` reads the API. `onPick` hears of a span that is dragged, and `onChange` of another view. */
  constructor(call, onPick, onChange) {
    // Without a `range` it follows the present, and `span` is what it shows.
    Object.assign(this, { call, onPick, onChange, span: SPANS[0][1], range: null, sensor: "", past: null, moment: null, round: 0, due: 0 });
    byId("jump").onchange = ({ target }) => target.value && this.around(new Date(target.value).getTime() / 1000, this.width);
    byId("plotted").onchange = ({ target }) => this.look(this.range, this.span, target.value);
  }

  get shown() {
    return this.timeline?.range ?? [0, this.span];
  }

  get width() {
    return this.range ? this.range.to - this.range.from : this.span;
  }

  get coarse() {
    return Boolean(this.range) && this.past?.step > (this.past?.to - this.past?.from) / 10;
  }

  look(range, span = this.span, sensor = this.sensor) {
    Object.assign(this, { range, span, sensor, due: 0, waiting: false, round: this.round + 1 });
    if (!range) this.past = null;
    const link = range ? { from: range.from.toFixed(1), to: range.to.toFixed(1) } : span === SPANS[0][1] ? {} : { span };
    const query = `${new URLSearchParams({ ...link, ...(sensor && { sensor }) })}`;
    history.replaceState(null, "", query ? `#${query}` : location.pathname);
    this.onChange();
  }

  /** From the keys of a link. */
  follow(link) {
    const [from, to, span] = ["from", "to", "span"].map((key) => Number(link.get(key)));
    this.look(from > 0 && to > from && to - from <= LONGEST_VIEW && to < 1e11 ? { from, to } : null, SPANS.some((each) => each[1] === span) ? span : SPANS[0][1], link.get("sensor") ?? "");
  }

  around(time, width) {
    const size = Math.min(Math.max(width, SHORTEST_VIEW), LONGEST_VIEW);
    const to = Math.max(Math.min(time + size / 2, this.history.to), size + 1);
    this.look({ from: to - size, to });
  }

  /** A span, with as much again on each side. */
  show({ from, to }) {
    this.around((from + to) / 2, Math.max(3 * (to - from), 60));
    byId("history").scrollIntoView({ behavior: "smooth", block: "start" });
  }

  select(span) {
    this.selection = span;
    this.timeline?.select(span);
    this.draw();
  }

  /** The labels have changed. */
  outdate() {
    this.due = 0;
  }

  async refresh() {
    if (this.waiting || performance.now() < this.due) return;
    const round = this.round;
    const query = new URLSearchParams({ ...(this.range ?? { from: `-${this.span}s` }), sensor: this.sensor });
    Object.assign(this, { waiting: true, due: performance.now() + 1000 * (this.range ? 30 : Math.max(this.span / 300, SOONEST_AGAIN)) });
    const [past, failure] = await this.call(`api/history?${query}`).then((found) => [found], (error) => [null, error]);
    if (round !== this.round) return;
    Object.assign(this, { waiting: false, past, failure });
    this.draw();
  }

  async explain(time) {
    const [from, to] = this.shown;
    const period = this.status.every === "message" ? 0 : this.status.every;
    const within = Math.max((to - from) / 100, period, this.past?.step ?? 0).toFixed(3);
    this.moment = await this.call(`api/moment?time=${time.toFixed(3)}&within=${within}`).catch((error) => ({ time, error }));
    this.draw();
    byId("why").scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  draw(status = this.status, recent = this.history) {
    Object.assign(this, { status, history: recent });
    if (!status) return;
    this.refresh();
    this.timeline ??= this.makeTimeline();
    const { past, range } = this;
    // Only the history knows of the sensors in a time that was replayed.
    const names = Object.keys({ ...past?.sensors, ...recent.sensors });
    const sensors = Object.fromEntries(names.map((name) => [name, [...(past?.sensors[name] ?? []), ...(recent.sensors[name] ?? [])]]));
    const live = { ...recent, sensors, first: past?.times[0] };
    const view = timelineView(status, range ? (past ?? { ...recent, predictions: [] }) : live);
    Object.assign(view, range);
    if (this.coarse) view.lanes[1].spans = []; // The commonest prediction of a long step says nothing of a part of it.
    else if (past) view.lanes.splice(2, 0, ...rareLanes(past, status.classes));
    this.predictions = (range ? past : live)?.predictions ?? [];
    this.timeline.draw({ ...view, plots: past && channelPlots(past, view, view.period), mark: this.moment?.time });
    this.drawControls();
    fill(byId("plots-note"), this.note());
    fill(byId("legend"), legend(status.classes, [...status.classes, ...status.also_predicts]));
    fill(byId("why"), this.moment && whyPanel(this.moment, status.classes, () => this.draw(Object.assign(this, { moment: null }).status)));
  }

  note() {
    if (this.failure) return this.failure.status ? `The history cannot be read: ${this.failure.message}.` : null;
    if (this.past && !this.past.times.length) return "The history has nothing for this time.";
    if (this.coarse) return `Only a summary is left of this time, in steps of ${duration(this.past.step)}.`;
    return this.past?.more_channels > 0 && `${plural(this.past.more_channels, "more plot")}: choose a sensor to see its own.`;
  }

  drawControls() {
    const [from, to] = this.shown;
    const [middle, width] = [(from + to) / 2, to - from];
    const move = (text, name, onclick) => el("button", { type: "button", title: name, "aria-label": name, onclick }, text);
    fill(byId("spans"), SPANS.map(([text, span]) => choice(text, !this.range && span === this.span, () => this.look(null, span))));
    fill(byId("moves"),
      move("‹", "Earlier", () => this.around(middle - width / 2, width)),
      move("›", "Later", () => this.around(middle + width / 2, width)),
      move("−", "Zoom out", () => this.around(middle, width * 3)),
      move("+", "Zoom in", () => this.zoomIn(middle, width)));
    fill(byId("shown"), this.range ? `${clock(from)} to ${clock(to)}` : "Up to now");
    const sensors = [...new Set([...(this.past?.plotted_sensors ?? []), this.sensor].filter(Boolean))];
    fill(byId("plotted"), el("option", { value: "" }, "All sensors"), sensors.map((value) => el("option", { value }, value)));
    Object.assign(byId("plotted"), { value: this.sensor, hidden: sensors.length < 2 && !this.sensor });
  }

  /** To the span that is chosen, or else towards the moment that is. */
  zoomIn(middle, width) {
    const { selection, moment } = this;
    const chosen = selection && 1.5 * (selection.to - selection.from);
    if (chosen && chosen < 0.9 * width) this.around((selection.from + selection.to) / 2, chosen);
    else this.around(Math.abs(moment?.time - middle) < width / 2 ? moment.time : middle, width / 3);
  }

  makeTimeline() {
    const onSelect = (span, time) => (span || this.selection ? this.onPick(span) : this.explain(time));
    const onHover = (time) => {
      const step = time && this.predictions.findLast(([start]) => start <= time);
      fill(byId("readout"), step ? `${clock(step[0])}: ${step[1]}, ${percent(step[2])} confident` : HINT);
    };
    onHover(null);
    return new Timeline(byId("timeline"), { title: "Confidence", lines: [{ color: "--ink", width: 1.25 }], onSelect, onHover });
  }
}

function whyPanel({ time, error, prediction, reason_text: why, confidence, novelty, now, channels, spectra }, classes, onClose) {
  const heading = (...words) => el("div.row", null, el("h3", null, `At ${clock(time)}: `, words), action("Close", onClose));
  if (error) return heading(error.status ? error.message : "the gateway did not answer");
  const scores = [confidence > 0 && `${percent(confidence)} confident`, novelty != null && `novelty ${novelty.toFixed(1)}`].filter(Boolean).join(", ");
  const reason = ({ feature, value, unit, usual, share }) => el("li", null,
    el("span", null, el("b", null, feature), value == null ? " was missing" : ` was ${figure(value, unit)}`, usual[0] != null && el("span.soft", null, `, usually ${usualText(usual, unit)}`)),
    meter(share, "var(--accent)"));
  return [
    heading(prediction ? [dot(classColor(classes, prediction)), prediction] : "no prediction", scores && el("span.soft", null, ` · ${scores}`)),
    why !== "" && el("p", null, why),
    now?.prediction && ![prediction, novelty >= 1 && "unfamiliar"].includes(now.prediction) && el("p", null, "Today's model says ", el("b", null, now.prediction), " for these readings."),
    channels.length ? el("ul.reasons", null, channels.map(reason)) : now?.prediction && el("p.soft", null, "No channel stands out."),
    spectra.map(spectrumPlot),
  ];
}
