// The card with the machine's health over weeks, and the list of its alarms.
"use strict";

const WEEKS = 56 * 86400; // seconds
const SHOWN_ALARMS = 5;

class HealthCard {
  constructor(onShow) {
    Object.assign(this, { onShow, due: 0, health: null });
  }

  outdate() {
    this.due = 0;
  }

  /** A young gateway shows all that it has. */
  refresh() {
    if (performance.now() < this.due) return;
    const age = seconds(this.status.time) - seconds(this.status.generations[0]?.started ?? this.status.time);
    const span = Math.ceil(Math.min(Math.max(age, 60), WEEKS));
    this.due = performance.now() + 1000 * Math.min(Math.max(span / 100, SOONEST_AGAIN), 300);
    call(`api/health?from=-${span}s`).then((health) => Object.assign(this, { health }).draw(), () => {});
  }

  draw(status = this.status) {
    this.status = status;
    this.refresh();
    const { health } = this;
    fill(byId("health-title"), health ? `Health in the last ${duration(health.to - health.from)}` : "Health");
    fill(byId("health-body"), health && Object.keys(health.frames).length ? this.plots(health) : el("p.soft", null, "This fills in once there are predictions."));
  }

  /** For each kind of answer, its tone, its name and its frames in each step. */
  kinds({ frames, times }) {
    const { healthy, faults, classes } = this.status;
    const total = (names) => times.map((_, place) => names.reduce((sum, name) => sum + (frames[name]?.[place] ?? 0), 0));
    const others = Object.keys(frames).filter((name) => ![...healthy, ...faults, "unfamiliar", "unknown"].includes(name) && (name !== "off" || classes.includes(name)));
    return [["bad", "fault", faults], ["amber", "unfamiliar", ["unfamiliar"]], ["sensor", "not known", ["unknown"]], ["accent", "other classes", others], ["good", "healthy", healthy]]
      .map(([tone, name, names]) => ({ tone, name, frames: total(names) }));
  }

  plots(health) {
    const { from, to, step, times } = health;
    const kinds = this.kinds(health);
    const running = times.map((_, place) => kinds.reduce((sum, kind) => sum + kind.frames[place], 0));
    const place = (start, end) => ({ left: percent(Math.max(start - from, 0) / (to - from), 3), right: percent(Math.max(to - end, 0) / (to - from), 3) });
    const column = (time, index) => running[index] > 0 && el("div.column", { style: place(time, time + step), title: clock(time), onclick: () => this.onShow({ from: time, to: time + step }) },
      kinds.map(({ tone, frames }) => frames[index] > 0 && el("div", { style: { height: percent(frames[index] / running[index], 1), background: `var(--${tone})` } })));
    const alarm = ([start, end, level, cause]) => el("div", { title: cause, style: { ...place(start, end), background: alarmColor(level) } });
    // A fault that has been named is familiar, so its novelty says nothing about the machine's health.
    const mean = health.mean_novelty.map((value, index) => (2 * kinds[0].frames[index] > running[index] ? null : value));
    const xs = times.map((time) => Math.min(Math.max((time + step / 2 - from) / (to - from), 0), 1));
    const row = (title, remark, body) => el("figure.chart", null, el("figcaption", null, el("b", null, title), remark), el("div"), body);
    const key = kinds.filter(({ frames }) => frames.some(Boolean)).map(({ tone, name }) => el("span", null, dot(`var(--${tone})`), name));
    return [
      mean.some((value) => value != null) && noveltyPlot({ xs, mean, high: mean, reach: (4.5 * step) / (to - from) }),
      row("Share of the running time", el("span.legend", null, key), el("div.columns", null, times.map(column))),
      withTimes(row("Alarms", null, el("div.track", null, health.alarms.map(alarm))), health),
    ];
  }
}

class AlarmList {
  constructor(onShow) {
    Object.assign(this, { onShow, limit: SHOWN_ALARMS });
  }

  /** One more than is shown, to know whether there are more. */
  get path() {
    return `api/alarms?limit=${this.limit + 1}`;
  }

  draw(status, alarms) {
    const item = (alarm) => el("div.stack.listed", { id: `listed-alarm-${alarm.alarm}` },
      el("div.row", null,
        el("span", null, el(`b.${alarm.cleared ? "" : alarmTone(alarm)}`, null, alarm.title), el("span.soft", null, alarm.cleared ? ` ${spanText(alarmSpan(alarm, status))}` : ` since ${clock(seconds(alarm.raised))}`)),
        el("span.row", null, alarm.cleared && !alarm.acknowledged && action("Acknowledge", () => acknowledge(alarm)), action("Show", () => this.onShow(alarmSpan(alarm, status))))),
      alarm.cleared && alarm.readings.length > 0 && el("p.soft", null, alarm.readings[0]),
      alarm.cleared && alarmNotes(alarm));
    const more = alarms.length > this.limit && action("Show earlier ones", () => Object.assign(this, { limit: 5 * this.limit }) && poll());
    fill(byId("alarm-list"), alarms.length ? alarms.slice(0, this.limit).map(item) : el("p.soft", null, "There has been no alarm."), more);
  }
}
