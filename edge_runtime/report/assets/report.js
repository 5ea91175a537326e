// Draws a replay's report from the data in its own file.
"use strict";

const report = JSON.parse(byId("data").textContent);
const ZOOM_HINT = "Drag to zoom in, and click to zoom out.";
const KEEP_GAPS = 2; // for uPlot.join: a break in one line also covers the points that only the others have
const PLANE_PIXELS = 560;
const LANE_COLUMNS = 500; // runs that are narrower than one of these are drawn together
const LONGEST_HEADING = 12; // characters over a column of a confusion matrix
const LINES = [
  { key: "accuracy", label: `${report.truth ? "On the truth" : "On labels"}, last ${count(report.window)} frames`, color: "--accent", width: 2 },
  { key: "labels", label: "On the labels given", color: "--good", width: 1.25 },
  { key: "recorded", label: "As recorded", color: "--soft", dash: [5, 4] },
  { key: "agreement", label: "New sensors' agreement with the old model", color: "--warn", dash: [2, 3] },
].filter(({ key }) => report.lines[key][0].length);

const dayOf = (time) => (report.to < 86400 ? "" : `day ${Math.floor(time / 86400) + 1}, `);
const utc = (time) => new Date(time * 1000).toISOString().slice(0, 19).replace(/(.*)T/, report.dated ? "$1 " : dayOf(time));
const sentence = (text) => text.replace(/^no --/, "No --").split(/`(edge-runtime [^`]*)`/).map((part, index) => (index % 2 ? el("code", null, part) : part));
const breakable = (text) => text.split(/(?<=[_./])/).map((part) => [part, el("wbr")]);
const classKey = (names) => names.map((name) => el("span", null, dot(classColor(report.classes, name)), el("span", null, breakable(name))));
const section = (id, title, ...children) => fill(byId(id), el("h2", null, title), children);
const sensorsOf = (generation) => report.generations.find((each) => each.generation === generation)?.sensors ?? [];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const few = (names) => (names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : listed(names));

function drawSummary() {
  fill(byId("about"), `Replay of ${few(report.logs)} · ${utc(report.from)} to ${utc(report.to)}${report.dated ? " UTC" : " · The log has no dates"}`);
  fill(byId("footer"), `edge-runtime ${report.version}, method ${report.method}, seed ${report.seed}. ${report.dated ? "Times are UTC." : "--start gives the log its date."}`);
  if (report.fail_under != null && report.scored) {
    const passed = report.accuracy >= report.fail_under;
    fill(byId("check"), el(`span.pill.${passed ? "good" : "bad"}`, null, `${passed ? "Passed: at least" : "Failed: under"} ${percent(report.fail_under, report.digits)}`));
  }
  if (report.what_if.length) section("what-if", "What if", report.what_if.map((line, index) => el(index ? "p" : "p.verdict", null, line.replace(/(:\d\d\.\d*[1-9])0+\b/g, "$1"))));
  const basis = report.truth
    ? `on ${plural(report.scored, "frame")} of ${report.truth}, which the learner was not given.`
    : `on ${plural(report.scored, "labelled frame")}, each predicted before its label was learned.`;
  const frames = count(report.frames) + (report.frames < report.recorded_frames ? ` of ${count(report.recorded_frames)}` : "");
  section("summary", report.what_if.length ? "Accuracy in this what-if" : "Accuracy",
    report.scored
      ? [el("p.big", { id: "accuracy" }, report.headline), el("p", null, [basis, ...report.unanswered].join(" "))]
      : el("p", null, "No frame has a label, so there is nothing to score."),
    report.as_recorded && el("p", null, "That is over the whole replay. As recorded, it is ", el("b", null, report.as_recorded), "."),
    notes(report.caveats.map(([tone, text]) => [tone, sentence(text)])),
    report.advice.length > 0 && el("p.soft", null, "At the end of the log, a gateway would say:"),
    notes(report.advice.map((text) => ["warn", sentence(text)])),
    facts([[count(report.readings), "readings"], [frames, "frames"], [count(report.labels), "labels given"], [duration(report.to - report.from), "long"]]));
}

/** A frame with no answer may never have been made, so those are not counted among the generation's own. */
function scoredCell(score) {
  const unanswered = sum((score?.confusion ?? []).map(([, prediction, frames]) => (prediction === null ? frames : 0)));
  return [count((score?.frames ?? 0) - unanswered), unanswered > 0 && el("div.soft", null, `and ${count(unanswered)} with no answer`)];
}

function drawGenerations() {
  const row = ({ generation, frames, repeat_last_label: repeated }) => {
    const score = report.scores.find((each) => each.generation === generation);
    const names = sensorsOf(generation);
    const name = el("span", { title: names.join(", ") }, el("b", null, `${generation} `), el("span.soft", null, breakable(few(names))));
    return [name, count(frames), scoredCell(score), el("b", null, percent(score?.accuracy, report.digits)), percent(report.truth ? score?.mean_recall : repeated, 1)];
  };
  if (!report.on_labels.length) return section("generations", "Generations", el("p.soft", null, "No sensor gave a frame."));
  const headings = ["Sensors", "Frames#", ...(report.scored ? ["Scored#", "Accuracy#", report.truth ? "Mean recall#" : "Repeat last label#"] : [])];
  section("generations", "Generations", table(headings, report.on_labels.map((each) => row(each).slice(0, headings.length))));
}

function alarmLanes() {
  const spans = report.alarms.map(({ from, to, title, level }) => ({ from, to, title, color: alarmColor(level) }));
  return spans.length ? [{ name: "Alarms", spans }] : [];
}

function episodeLanes() {
  const spans = report.episodes.map(({ from, to, text }) => ({ from, to, title: text, color: themed("--bad") }));
  return spans.length ? [{ name: "Unfamiliar", thin: true, spans }] : [];
}

function undatedTick(time, step) {
  if (step >= 86400) return `day ${Math.floor(time / 86400) + 1}`;
  const clock = new Date(time * 1000).toISOString();
  return step >= 3600 ? dayOf(time) + clock.slice(11, 16) : step >= 1 ? clock.slice(11, 19) : clock.slice(14, 23);
}

function drawPlots(view) {
  if (!report.plots) return null;
  const { times, more_channels: more } = report.plots;
  const gaps = times.slice(1).map((time, place) => time - times[place]).sort((a, b) => a - b);
  return [channelPlots(report.plots, view, gaps[Math.floor(0.9 * gaps.length)] ?? 0), more > 0 && el("p.soft", null, `${plural(more, "further plot")} left out.`)];
}

function drawTimeline() {
  const alarms = report.alarms.map(({ from, to, title, text }) => [utc(from), duration(to - from), [el("b", null, title), ". ", text && `At first: ${text}`]]);
  if (alarms.length) section("alarms", "Alarms", table(["Raised", "Stood#", "Cause"], alarms));
  const episodes = report.episodes.map(({ from, to, text }) => [utc(from), duration(to - from), text]);
  if (episodes.length) section("episodes", "Unfamiliar episodes", table(["Announced", "Lasted#", "What stood out"], episodes));
  // With no line to draw, all that is left of the chart is the time axis of the lanes.
  const bare = !LINES.length;
  const title = report.scored ? "Accuracy" : bare ? "Sensors" : "Agreement";
  fill(byId("history-title"), bare ? "Sensors over time" : `${title} and sensors over time`);
  byId("history").classList.toggle("bare", bare);
  const data = bare ? [[report.from, report.to]] : uPlot.join(LINES.map(({ key }) => report.lines[key]), LINES.map(() => [KEEP_GAPS, KEEP_GAPS]));
  const runs = Object.fromEntries(Object.entries(report.lanes).map(([name, lane]) => [name, unpackRuns(lane, report.names)]));
  const onSelect = (span) => {
    const view = { from: report.from, to: Math.max(report.to, report.from + 1), ...span };
    const classes = Object.keys(runs).map((name) => classLane(name, runs[name], report.classes, view, LANE_COLUMNS));
    const lanes = [...alarmLanes(), ...classes, ...episodeLanes(), ...sensorLanes(report.generations, report.sensors, report.to)];
    timeline.select(null);
    timeline.draw({ ...view, data, overlaps: report.overlaps, lanes, plots: drawPlots(view) });
  };
  const onHover = (time) => {
    if (time == null) return fill(byId("readout"), ZOOM_HINT);
    const [times, shares] = report.lines.accuracy;
    const share = shares[times.findLastIndex((each) => each <= time)];
    const said = { accuracy: share == null ? null : percent(share), predicted: classAt(runs.Prediction, time), truth: classAt(runs.Truth ?? runs.Labels, time) };
    fill(byId("readout"), [utc(time), ...Object.entries(said).filter(([, value]) => value).map((pair) => pair.join(" "))].join(" · "));
  };
  const timeline = new Timeline(byId("timeline"), { title, lines: LINES, utc: true, onSelect, onHover });
  if (bare) timeline.plot.axes[1].splits = () => [];
  if (!report.dated) timeline.plot.axes[0].values = (_, times, _axis, _space, step) => times.map((time) => (time == null ? "" : undatedTick(time, step)));
  onSelect(null);
  onHover(null);
  const stroke = ({ color, dash }) => el("span.stroke", { style: { color: `var(${color})`, borderTopStyle: dash ? "dashed" : "solid" } });
  fill(byId("lines"), LINES.map((line) => el("span", null, stroke(line), line.label)));
  fill(byId("legend"), classKey(report.names));
}

function matrix({ generation, accuracy, frames, confusion }) {
  const cells = new Map(confusion.map(([label, prediction, frames]) => [JSON.stringify([label, prediction]), frames]));
  const [labels, predictions] = [0, 1].map((side) => new Set(confusion.map((cell) => cell[side])));
  const names = [...report.names, null];
  const rows = names.filter((name) => labels.has(name));
  const columns = names.filter((name) => labels.has(name) || predictions.has(name));
  // Names that do not fit over their columns are numbered there, and written in full beside the rows.
  const dense = columns.length > 8;
  const numbered = dense || columns.some((name) => name?.length > LONGEST_HEADING);
  const number = (name) => el("b", null, name === null ? "–" : `${names.indexOf(name) + 1}`);
  const inFull = (name) => el("span.named", null, numbered && number(name), el("span", null, name === null ? el("i", null, "no answer") : breakable(name)));
  const heading = (name, scope) => el("th", { scope, title: name ?? "no answer" }, numbered && scope === "col" ? number(name) : inFull(name));
  const others = numbered ? columns.filter((name) => !labels.has(name)) : [];
  const countsOf = (label) => columns.map((prediction) => cells.get(JSON.stringify([label, prediction])) ?? 0);
  // On a phone a dense matrix has room only for its colours and numbers, so its names and counts stand below it.
  const inWords = (label) => {
    const counts = countsOf(label);
    const mistakes = counts.map((frames, column) => frames > 0 && columns[column] !== label && [`, ${count(frames)} `, columns[column] === null ? "with no answer" : ["as class ", number(columns[column])]]);
    return el("li", null, inFull(label), el("span.soft", null, `${count(counts[columns.indexOf(label)])} of ${count(sum(counts))} right`, mistakes));
  };
  const row = (label) => {
    const counts = countsOf(label);
    const total = sum(counts);
    const cell = (frames, column) => {
      const strength = percent(frames && 0.1 + (0.55 * frames) / total);
      const background = `color-mix(in srgb, ${columns[column] === label ? "#3b82f6" : "#e5484d"} ${strength}, var(--sunken))`;
      return el("td", { style: { background }, title: `${percent(frames / total, 1)} of ${label}` }, frames ? count(frames) : "");
    };
    return el("tr", null, heading(label, "row"), counts.map(cell));
  };
  return el("figure", null,
    el("figcaption", null, el("b", null, `Generation ${generation} `), el("span.soft", null, `${percent(accuracy, report.digits)} of ${plural(frames, "frame")}`)),
    el("div.scroll", null, el(`table.matrix.${dense ? "dense" : ""}`, null,
      el("thead", null, el("tr", null, el("th"), columns.map((name) => heading(name, "col")))), el("tbody", null, rows.map(row)))),
    dense && el("ul.in-words", null, rows.map(inWords)),
    others.length > 0 && el("div.legend", null, others.map(inFull)));
}

function scatter(points, classes, name) {
  const canvas = el("canvas", { width: PLANE_PIXELS, height: PLANE_PIXELS, role: "img", "aria-label": name });
  const pen = canvas.getContext("2d");
  pen.globalAlpha = 0.75;
  points.forEach(([x, y], index) => {
    pen.fillStyle = classColor(report.classes, classes[index]);
    pen.beginPath();
    pen.arc(...[x, 1 - y].map((share) => PLANE_PIXELS * (0.05 + 0.9 * share)), 6, 0, 2 * Math.PI);
    pen.fill();
  });
  return canvas;
}

function planes(latent) {
  const before = sensorsOf(latent.generation);
  const joined = sensorsOf(latent.generation + 1).filter((name) => !before.includes(name));
  const names = [`Old: ${few(before)}`, joined.length ? `New: ${few(joined)}` : "New sensors"];
  return el("figure", null,
    el("figcaption", null, el("b", null, `Generation ${latent.generation} to ${latent.generation + 1} `), el("span.soft", null, `the two axes hold ${percent(latent.variance)} of the variance`)),
    el("div.plane", null, scatter(latent.old, latent.classes, names[0]), scatter(latent.new, latent.classes, names[1]), names.map((name) => el("p.soft", null, name))));
}

function drawFigures() {
  if (report.scores.length) {
    section("confusion", "Confusion", el("p.soft", null, "Each row is a true class, and each column a prediction."), el("div.figures", null, report.scores.map(matrix)));
  }
  const none = report.overlaps.length ? "There is no picture: the method has no latent space, or the old and the new sensors shared too few frames." : "There was no overlap.";
  const pictured = report.latents.map((each) => each.generation);
  const since = pictured.length < report.most_latents ? report.from : report.latents[0].time;
  const unpictured = report.generations.filter(({ generation, started }) => generation > 1 && seconds(started) > since && !pictured.includes(generation - 1));
  section("latent", "Latent space", report.latents.length ? [
    el("p.soft", null, "The same overlap frames, as the old and the new sensors place them. The more alike the two pictures, the better the model carries over."),
    el("div.planes", null, report.latents.map(planes)),
    notes(unpictured.map(({ generation }) => ["soft", `Generation ${generation - 1} to ${generation} has no picture, as the old and the new sensors shared too few frames.`])),
    el("div.legend", null, classKey(report.classes)),
  ] : el("p.soft", null, none));
}

function drawLogs() {
  const more = sum(Object.values(report.event_counts)) - report.events.length;
  section("events", "Events", el("ul.log", { tabIndex: 0 }, eventItems(report.events, utc)), more > 0 && el("p.soft", null, `${count(more)} more are left out. --events writes them all.`));
  const withExamples = ([origin, cause, times]) => {
    const isOwn = (text) => text.startsWith(`${origin}:`) && `${text.slice(origin.length).replace(/^:\d+/, "")}: `.startsWith(`: ${cause}: `);
    const examples = report.examples.filter(isOwn).slice(0, 3).map((text) => el("li", null, text.replace(`: ${cause}`, "")));
    return [[el("b", null, cause), el("span.soft", null, ` in ${origin}`), el("ul.examples", null, examples)], times];
  };
  const rows = rejectRows(report.rejects).map(withExamples);
  section("skipped", "What the reader skipped",
    rows.length ? table(["Cause, with examples", "Times#"], rows) : el("p", null, "No line or value was rejected."),
    notes(report.notes.map((text) => ["soft", text])));
}

drawSummary();
drawGenerations();
drawTimeline();
drawFigures();
drawLogs();
