// The card that the page leads with: the machine's level, and each alarm with its cause, its plot and what to do.
"use strict";

const SHELVES = [["8 hours", 28800], ["1 week", 604800]];
const SHOWN_CAUSES = 2; // plots for each alarm
const OLDEST_PLOT = 56 * 86400; // seconds

const isStanding = (alarm) => !alarm.cleared;
const alarmTone = (alarm) => (alarm.level === "alarm" ? "bad" : "warn");
const alarmSpan = (alarm, status) => ({ from: seconds(alarm.raised), to: seconds(alarm.cleared ?? status.time) });
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The most urgent first, as the gateway orders the notes of its condition. */
function standingAlarms(status) {
  const urgency = (each) => 4 * Boolean(each.shelved_until) + 2 * (each.level !== "alarm") + Boolean(each.acknowledged);
  return status.alarms.filter(isStanding).sort((a, b) => urgency(a) - urgency(b) || b.alarm - a.alarm);
}

/** The one whose answer names the alarm: the newest, unless a name is being typed for another. */
function episodeOf(alarm, status) {
  const isOfReadings = ["unfamiliar", "fault"].includes(alarm.kind) || alarm.novelty != null;
  const own = status.episodes.filter((each) => isOfReadings && seconds(each.to) >= seconds(alarm.raised));
  const episode = own.find((each) => typed(`name-${each.id}`)) ?? own.at(-1);
  return episode?.label === null ? episode : null;
}

async function answerAlarm(alarm, request, done) {
  const noteField = `note-${alarm.alarm}`;
  if (!(await change("Not done", "api/alarms", "POST", { alarm: alarm.alarm, note: typed(noteField) || null, ...request }))) return;
  forgetTyped(noteField);
  say("good", `${alarm.title}. ${done}`);
}

const acknowledge = (alarm) => answerAlarm(alarm, {}, "It is acknowledged.");

class ConditionCard {
  constructor() {
    this.plots = new Map();
  }

  draw(status = this.status) {
    this.status = status;
    const [tone, word] = LEVELS[status.condition.level];
    const alarms = standingAlarms(status);
    const [first, ...more] = status.condition.notes;
    const allWell = status.condition.level === "ok" && status.current?.prediction !== "off";
    byId("now").className = `card ${status.condition.level}`;
    fill(byId("headline"),
      el(`p.big.${tone}`, { id: "level" }, word),
      el("p.verdict", { id: "cause" }, allWell ? "The machine runs as it should." : prose(capitalised(first))),
      el("p.soft", null, prose((allWell ? status.condition.notes : more).map(capitalised).join(" · "))));
    fill(byId("answer"), currentAnswer(status));
    fill(byId("alarms"), alarms.map((each) => this.alarm(each)));
    fill(byId("troubles"), notes(troubles(status).map(([own, text]) => [own, prose(text)])));
    const shown = alarms.flatMap((each) => this.channels(each).map((channel) => `${each.alarm} ${channel}`));
    for (const key of this.plots.keys()) if (!shown.includes(key)) this.plots.delete(key);
  }

  alarm(alarm) {
    const { status } = this;
    const since = `since ${clock(seconds(alarm.raised))}`;
    const [tone, state] = alarm.shelved_until ? ["soft", `Shelved until ${clock(seconds(alarm.shelved_until))}`]
      : alarm.acknowledged ? ["soft", "Acknowledged"] : [alarmTone(alarm), "Not acknowledged"];
    return el(`section.stack.alarm-panel.${alarm.level}`, { id: `alarm-${alarm.alarm}` },
      el("div.spread", null, el("h3", null, el(`span.${alarmTone(alarm)}`, null, alarm.title), el("span.soft", null, ` ${since}`)), el(`span.pill.${tone}`, null, state)),
      el("div.cause", null,
        el("div.stack", null, el("div", null, this.whyItStands(alarm) && el("p.soft", null, "When it was last seen:"), alarm.readings.map((text) => el("p", null, text))), this.channels(alarm).map((channel) => this.plot(alarm, channel))),
        el("div.stack.what-to-do", null, el("h2", null, "What to do"), el("p", null, alarm.advice), this.whyItStands(alarm), this.answers(alarm))));
  }

  /** The prediction beside it may say something else. */
  whyItStands({ kind }) {
    const { prediction, unfamiliar } = this.status.current ?? {};
    const isWell = this.status.healthy.includes(prediction) && !unfamiliar && ["fault", "unfamiliar", "blind"].includes(kind);
    if (prediction === "off") return el("p.soft", null, "The machine is off. This stands until it has run well for a while.");
    return isWell && el("p.soft", null, "The readings are healthy just now. This clears once they have stayed so for a while.");
  }

  answers(alarm) {
    const episode = episodeOf(alarm, this.status);
    const shelve = ([text, span]) => action(`Shelve for ${text}`, () => answerAlarm(alarm, { shelve: span }, `It is shelved for ${text}.`));
    const isNew = !alarm.acknowledged && !alarm.shelved_until;
    return [
      episode && el("div.buttons", { id: `episode-${episode.id}` }, episodeAnswers(episode)),
      el("div.buttons", { id: `acknowledge-${alarm.alarm}` },
        field(`note-${alarm.alarm}`, "A note, if you like", () => acknowledge(alarm), { maxLength: 500 }),
        action(isNew ? "Acknowledge" : "Add the note", () => acknowledge(alarm), { className: isNew ? "primary" : "" })),
      el("div.buttons", null, alarm.shelved_until ? action("End the shelf", () => answerAlarm(alarm, { shelve: 0 }, "It is no longer shelved.")) : SHELVES.map(shelve)),
      alarmNotes(alarm),
    ];
  }

  channels({ limits, channels, trends }) {
    const own = [...Object.keys(channels), ...trends.map((each) => each.channel)];
    const limited = limits.map((each) => own.find((name) => each.channel.startsWith(`${name}.`)) ?? each.channel);
    return [...new Set([...limited, ...own])].slice(0, SHOWN_CAUSES);
  }

  /** It begins some time before the alarm, and for a trend long before. Its line goes on across stops. */
  plot(alarm, channel) {
    const key = `${alarm.alarm} ${channel}`;
    const plot = this.plots.get(key) ?? this.plots.set(key, { due: 0 }).get(key);
    const { from: raised, to: now } = alarmSpan(alarm, this.status);
    const period = this.status.every === "message" ? 1 : this.status.every;
    const creeping = alarm.trends.map(({ change: moved, per_day: rate }) => (moved * rate > 0 ? (2 * 86400 * moved) / rate : 0));
    const span = Math.ceil(Math.min(now - raised + Math.max((now - raised) / 2, 120 * period, ...creeping), OLDEST_PLOT));
    if (performance.now() >= plot.due) {
      plot.due = performance.now() + 1000 * Math.min(Math.max(span / 100, SOONEST_AGAIN), 300);
      call(`api/channel?${new URLSearchParams({ name: channel, from: `-${span}s` })}`).then((past) => Object.assign(plot, { past }) && keepingFocus(() => this.draw()), () => (plot.due = 0));
    }
    if (!plot.past?.channels.length) return null;
    const curves = plot.past.channels;
    const feature = alarm.channels[channel]?.feature ?? "";
    const curve = curves.find((each) => feature === each.name) ?? curves[0];
    const limits = this.status.limits.filter((each) => [curve.name, `${curve.name}.mean`].includes(each.channel));
    const view = { from: Math.max(plot.past.from, plot.past.times[0]), to: plot.past.to };
    const marks = { levels: limits.flatMap(({ above, below }) => [above, below]).filter((each) => each != null), since: raised };
    return withTimes(channelPlot(plot.past, curve.expected && !limits.length ? lessExpected(curve) : curve, view, Infinity, marks), view);
  }
}

/** The load moves a channel far more than a small change does, so this takes away what the context explains. */
function lessExpected({ name, unit, mean, expected: [below, above] }) {
  const less = (values) => values.map((value, place) => (value == null || below[place] == null ? null : value - (below[place] + above[place]) / 2));
  return { name: `${name} less its expected value`, unit, low: less(mean), high: less(mean), mean: less(mean), expected: [less(below), less(above)] };
}

function alarmNotes(alarm) {
  return alarm.notes.map(({ time, note }) => el("p.soft", null, `${clock(seconds(time))}: `, el("q", null, note)));
}

/** What is wrong with the gateway, and what it asks of a person. Each has its tone. */
function troubles(status) {
  const down = Object.entries(status.sources).filter(([name, source]) => !source.connected && !status.problems.sources?.includes(`${name}: `));
  const problems = Object.entries(status.problems).sort(([a], [b]) => (b === "sources") - (a === "sources"));
  return [
    ...down.map(([name, source]) => ["bad", `${name} is not connected${source.error ? `: ${source.error}` : "."}`]),
    ...problems.map(([part, text]) => ["bad", `${part}: ${text}`]),
    ...(status.trainer.state === "down" ? [["bad", "The trainer is down, so nothing is being learned."]] : []),
    ...status.advice.map((text) => ["warn", text]),
  ];
}

function currentAnswer(status) {
  const { current, prediction: last } = status;
  const online = el("p.soft", null, `${status.condition.sensors} sensors online`);
  if (!current) {
    const why = !sensorsWhere(status, (each) => each.state === "online").length ? ["No sensor is reporting. ", whatToCheck(status, "Check their power and wiring.")]
      : status.baseline?.done === false ? "Predictions begin once it has learned what is normal."
      : !status.model_version ? "Label a few moments of each class, and predictions begin."
      : status.behind.length ? "The gateway is behind with its readings." : "It is waiting for new readings.";
    return [el("h2", null, "No prediction"), el("p", null, why), last && el("p.soft", null, `The last one was ${last.prediction}, ${ago(status, last.time)}.`), online];
  }
  const isSure = current.confidence > 0 && status.classes.length > 1 && current.prediction !== "off";
  return [
    el("h2", null, "Prediction"),
    el("p.verdict.answer", null, dot(classColor(status.classes, current.prediction)), el("span", { id: "prediction" }, current.prediction)),
    current.prediction !== "unfamiliar" && status.reason_text !== "" && el("p", { id: "reason" }, status.reason_text),
    el("p.soft", null, isSure && el("span", { id: "confidence" }, `${percent(current.confidence)} confident · `), current.novelty != null && el("span", { id: "novelty" }, `novelty ${current.novelty.toFixed(1)} · `), ago(status, current.time)),
    online,
  ];
}
