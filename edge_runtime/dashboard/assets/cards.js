// The dashboard's cards that take no input: each turns the status into elements.
"use strict";

const NO_MODEL = "no model for these sensors";
const SHOWN_ROWS = 8;
const STATE_TONES = { online: "good", dead: "bad", waiting: "soft", retired: "soft", ready: "good", carried: "soft", weak: "bad", untested: "warn" };

const sensorsWhere = (status, test) => Object.keys(status.sensors).filter((name) => test(status.sensors[name]));
const missedSensors = (status) => sensorsWhere(status, (each) => each.state === "dead" && each.role !== "retired");
const downSources = (status) => Object.keys(status.sources).filter((name) => !status.sources[name].connected);
/** In bold, since a name such as "ok" would otherwise read as part of the sentence. */
const named = (names) => LIST.formatToParts(names).map(({ type, value }) => (type === "element" ? el("b", null, value) : value));
const bar = (name, share, value, color) => [el("span", { title: name }, name), meter(share, color), value];

/** A lost connection silences sensors that have no fault. */
function whatToCheck(status, otherwise) {
  return downSources(status).length ? ["The gateway cannot reach ", named(downSources(status)), ", so look there first."] : otherwise;
}

/** Can I unplug the old sensor yet? */
function handoverCard(status) {
  if (!status.overlap) {
    const present = status.generations.at(-1);
    const took = present?.generation > 1 && `Generation ${present.generation} took over ${ago(status, present.started)}.`;
    const missed = missedSensors(status);
    const advice = missed.length
      ? [named(missed), " went silent. ", whatToCheck(status, "Check the power and wiring, or plug in a replacement: any sensors that are left will teach it.")]
      : "To replace a sensor, plug the new one in beside it. This card then says when the old one can go.";
    return [el("p.verdict", null, "No overlap under way"), took && el("p.good", null, took), el("p", null, advice)];
  }
  const { started } = status.overlap;
  const handover = status.handover;
  const since = el("p.soft", null, `Overlap began ${ago(status, started)}.`, handover.agreement != null && ` ${percent(handover.agreement)} agreement with the old model on ${count(handover.frames)} unseen frames.`);
  const classes = Object.entries(handover.classes);
  const isDoubtful = classes.some(([, each]) => ["untested", "weak"].includes(each.state));
  const tone = handover.reason === "silent" ? "bad" : handover.ready && !isDoubtful ? "good" : "warn";
  const [headline, advice] = handover.words;
  return el("div.pair", null,
    el("div.stack", null, el(`p.verdict.${tone}`, { id: "verdict" }, headline), el("p", null, prose(advice)), since),
    classes.length > 0 && el("div.bars", null, classes.map(classProgress)));
}

/** A bar shows what has been tested, so a class that is only carried over has none. */
function classProgress([name, { state, frames, needed, agreement }]) {
  const tone = STATE_TONES[state];
  const [share, text] = state === "untested" ? [frames / needed, `seen ${frames} of ${needed}`] : state === "carried" ? [0, "carried, not tested"] : [agreement, `${percent(agreement)} ${state}`];
  return bar(name, share, el(`span.${tone}`, null, text), `var(--${tone})`);
}

function rate(perSecond) {
  if (!perSecond) return "–";
  return perSecond >= 0.95 ? `${perSecond.toFixed(perSecond < 9.95 ? 1 : 0)}/s` : `every ${duration(1 / perSecond)}`;
}

function sensorsCard(status) {
  const rejects = new Map(Object.entries(status.rejects));
  const row = ([name, each]) => {
    const state = each.role === "retired" ? "retired" : each.state;
    const rejected = Object.values(rejects.get(name) ?? {}).reduce((sum, times) => sum + times, 0);
    return [
      [el("b", null, name), each.role === "newcomer" && el("span.soft", null, " new")],
      el(`span.pill.${STATE_TONES[state]}`, null, state),
      each.last_reading ? ago(status, each.last_reading) : "never",
      rate(each.rate),
      el(`span.${rejected ? "warn" : ""}`, null, count(rejected)),
    ];
  };
  const sensors = Object.entries(status.sensors).sort(([, a], [, b]) => (a.role === "retired") - (b.role === "retired"));
  return [
    table(["Sensor", "State", "Last reading#", "Rate#", "Rejected#"], sensors.map(row)),
    rejects.size > 0 && table(["Rejected from", "Cause", "Times#"], rejectRows(status.rejects)),
  ];
}

function accuracyCard(status) {
  const row = (each) => [`${each.generation}`, count(each.frames), count(each.labelled), el("b", null, percent(each.accuracy, 1)), percent(each.repeat_last_label, 1)];
  return [
    status.accuracy.length > 0 && table(["Generation", "Frames#", "Labelled#", "Accuracy#", "Repeat last label#"], status.accuracy.slice(-SHOWN_ROWS).map(row)),
    el("p.soft", null, "Each prediction is scored before its label is learned, and no answer counts as wrong."),
  ];
}

function modelCard(status, history) {
  const { experts = {}, depths = [], discriminant, kept_labels: kept = {}, steps, device } = status.learner;
  const group = (title, bars) => bars.length > 0 && el("div.stack", null, el("h3", null, title), el("div.bars", null, bars));
  const weights = (pairs) => pairs.map(([name, weight]) => bar(name, weight, el("span", null, percent(weight))));
  const most = Math.max(1, ...Object.values(kept));
  const learned = Object.entries(kept).map(([name, frames]) => bar(name, frames / most, el("span", null, count(frames)), classColor(status.classes, name)));
  const versions = history.models.slice(-4).reverse().map((each) => el("p.row", null, el("span", null, `Version ${each.version}`), el("span.soft", null, `from ${clock(each.since)}`)));
  const serving = status.model_version ? `Serving version ${status.model_version}${status.pinned ? " (pinned)" : ""}.` : "Nothing is served yet.";
  const trainer = `The trainer is ${status.trainer.state}${steps ? `, after ${plural(steps, "step")} on the ${device.toUpperCase()}` : ""}.`;
  return [
    el("p", null, `${serving} ${trainer}`),
    el("div.pair", null,
      group("Weight of each classifier", weights(Object.entries(experts))),
      group("Parts of the new classifier", weights(discriminant ? [["network", 1 - discriminant], ["linear", discriminant]] : [])),
      group("Weight of each depth", weights(depths.map((weight, index) => [`depth ${index + 1}`, weight]))),
      learned.length > 0 && el("div", { id: "learned" }, group("Labelled frames kept", learned)),
      versions.length > 0 && el("div.stack", null, el("h3", null, "Recent versions"), el("div", null, versions)),
    ),
    facts([[status.generation, "generation"], [count(status.frames), "frames"], [count(status.labels), "labels"]]),
  ];
}

/** The seconds between two frames. With `every: message` that is a guess. */
function framePeriod(status, { from, to }) {
  const periods = Object.values(status.sensors).filter((each) => each.rate).map((each) => 1 / each.rate);
  return status.every !== "message" ? status.every : periods.length ? 2 * Math.min(...periods, to - from) : 0;
}

/** The argument of `Timeline.draw`. */
function timelineView(status, history) {
  const { step, predictions, sensors } = history;
  const period = framePeriod(status, history);
  const reach = 1.5 * step + 1.2 * period;
  const data = [[], []];
  for (const [time, , confidence] of predictions) {
    if (time - data[0].at(-1) > reach) {
      data[0].push(time - step / 2);
      data[1].push(null);
    }
    data[0].push(time);
    data[1].push(confidence);
  }
  const frame = status.every === "message" ? 0 : status.every;
  const labels = history.labels.map(([from, to, name]) => ({ from, to: to + frame, title: name, color: classColor(status.classes, name) }));
  const lanes = [
    { name: "Alarms", spans: history.alarms.map(([from, to, level, title]) => ({ from, to, title, color: alarmColor(level) })) },
    { name: "Prediction", spans: classSpans(predictions, status.classes, step, reach) },
    { name: "Labels", thin: true, spans: labels },
    ...sensorLanes(status.generations, sensors, history.to),
  ];
  // A gateway that has only just started would otherwise be a sliver at the right edge.
  const first = Math.min(history.to - 30 * step, history.first ?? Infinity, ...Object.values(sensors).filter((spans) => spans.length).map((spans) => spans[0][0]));
  return { from: Math.max(first, history.from), to: history.to, data, overlaps: history.overlaps, lanes, period };
}
