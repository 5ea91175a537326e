// The card from which labels are given and undone.
"use strict";

const RECENT = [["Now", 0], ["Last 10 s", 10], ["1 min", 60], ["5 min", 300]];
const SHOWN_LABELS = 3;
const SECOND_TAP = 1500; // milliseconds, for which a button that has just changed takes no tap
const NEW_NAME = "new-name";

function sayLabelled({ label, frames, note, ...span }) {
  const done = frames ? `Labelled ${label} ${spanText(span)}: ${plural(frames, "frame")}.` : `Will label ${label} ${spanText(span)}.`;
  say(note ? "warn" : "good", `${done} ${note ?? ""}`);
}

class LabelCard {
  /** `onPick` hears of the span that is about to be labelled, or null. `onShow` plots one. */
  constructor(onPick, onShow) {
    // A row that was `undone` here keeps its place, so that the next one does not slide under the finger.
    Object.assign(this, { onPick, onShow, recent: 0, span: null, given: [], asked: null, connected: true, undone: new Map(), doubted: null, resting: null });
  }

  pick(span, recent = 0) {
    Object.assign(this, { span, recent, asked: null });
    this.onPick(span);
    this.draw();
  }

  /** Recent spans are sent as relative times, since only the gateway knows its own clock. */
  give(label, isNew = false) {
    const when = this.span ?? (this.recent ? { from: `-${this.recent}s`, to: "now" } : {});
    return this.send({ label, ...when }, { ask: true, ...(isNew && { new: true }) });
  }

  /** With `ask`, the gateway asks first if the label is long, would change many others, or is for the future. */
  async send(label, options) {
    const note = byId("note").value.trim() ? { note: byId("note").value } : {};
    const answer = await change("Not labelled", `api/labels?${new URLSearchParams(options)}`.replace(/\?$/, ""), "POST", { ...label, ...note });
    if (answer?.asks) Object.assign(this, { asked: { ...answer, options: options.new ? { new: true } : {} } }).draw();
    else if (answer) {
      byId("note").value = "";
      forgetTyped(NEW_NAME);
      sayLabelled(answer);
      this.pick(null, this.recent);
    }
  }

  /** What another machine has taught cannot be put back, so that takes a second tap. */
  async undo(given) {
    if (given.origin === "taught" && this.doubted !== given.id) return Object.assign(this, { doubted: given.id }).rest(given);
    const answer = await change("Not undone", `api/labels/${given.id}`, "DELETE");
    if (!answer) return;
    this.undone.set(given.id, given);
    say("good", `Undid ${answer.label ?? "the withdrawal"} ${spanText(answer)}.`);
    this.rest(given);
  }

  async redo(given) {
    const answer = await change("Not put back", `api/labels/${given.id}/redo`, "POST", {});
    if (!answer) return;
    this.undone.delete(given.id);
    this.given = [...this.given.filter((each) => each.id !== given.id), given];
    say("good", `Put back ${answer.label ?? "the withdrawal"} ${spanText(answer)}.`);
    this.rest(given);
  }

  rest({ id }) {
    Object.assign(this, { resting: id }).draw();
    setTimeout(() => this.resting === id && Object.assign(this, { resting: null }).draw(), SECOND_TAP);
  }

  draw(status = this.status, given = this.given) {
    Object.assign(this, { status, given });
    if (!status) return;
    const disabled = !this.connected;
    fill(byId("when"), RECENT.map(([text, recent]) => choice(text, !this.span && this.recent === recent, () => this.pick(null, recent))));
    fill(byId("question"), this.question(), this.span && el("span.soft", null, " Answer under the timeline."));
    byId("classes").hidden = Boolean(this.span);
    const buttons = () => status.classes.map((name) => action([dot(classColor(status.classes, name)), name], () => this.give(name), { disabled }));
    fill(byId("classes"), buttons(), !this.span && el("div.buttons", null, nameField(NEW_NAME, (name) => this.give(name, true))));
    const naming = el("div.buttons", { id: "naming" }, nameField(NEW_NAME, (name) => this.give(name, true)), action("Cancel", () => this.pick(null, this.recent)));
    fill(byId("chosen"), this.span && (this.asked ? this.confirmation(this.asked) : [el("p", null, this.question()), el("div.classes", null, buttons()), naming]));
    const rows = [...new Map([...given.map((each) => [each.id, each]), ...this.undone]).values()].sort((a, b) => b.id - a.id);
    const none = el("p.soft", null, "One tap teaches the model, and can be undone.");
    fill(byId("given"), this.asked && !this.span && this.confirmation(this.asked), rows.length ? rows.slice(0, SHOWN_LABELS).map((each) => this.entry(each)) : none);
    fill(byId("entries"), byId("ledger").open && (rows.length ? rows.map((each) => this.entry(each, true)) : el("p.soft", null, "There is no label yet.")));
    const requests = [...status.label_requests].reverse().map((each) => this.request(each));
    fill(byId("requests"), requests.length > 0 && el("h3", null, "Labels wanted"), requests);
  }

  confirmation({ label, from, to, note, options }) {
    return el("p.row.warn", null,
      el("span", null, "Label ", el("b", null, label), ` ${spanText({ from, to })}? ${note}`),
      action("Yes", () => this.send({ label, from, to }, options)),
      action("No", () => this.pick(null, this.recent)));
  }

  entry(given, linked = false) {
    const span = { from: seconds(given.from), to: seconds(given.to) };
    const frames = given.frames ? plural(given.frames, "frame") : "no frame";
    const waits = !given.frames && seconds(given.to) >= seconds(this.status.time);
    const taught = given.origin === "taught"; // by another machine, so its times say nothing here
    const what = given.origin === "baseline" ? ["Learned the baseline"] : given.label === null ? ["Withdrew the labels"]
      : [given.frames ? "Labelled " : waits ? "Will label " : "Could not label ", el("b", null, given.label)];
    const origin = !["taught", "baseline"].includes(given.origin) && given.origin;
    return el("p.row", null,
      el(`span.${this.undone.has(given.id) ? "undone" : ""}`, null, ...(taught ? ["Was taught ", el("b", null, given.label), ". "] : [...what, ` ${spanText(span)}. `]), el("span.soft", null, [frames, origin, given.note].filter(Boolean).join(" · "))),
      el("span.row", null, linked && !taught && action("Show", () => this.onShow(span)), given.origin !== "baseline" && this.undoButton(given)));
  }

  undoButton(given) {
    const isUndone = this.undone.has(given.id);
    const properties = { className: "undo", disabled: !this.connected || this.resting === given.id || (isUndone && given.origin === "taught") };
    return isUndone ? action("Redo", () => this.redo(given), properties) : action(this.doubted === given.id ? "Sure?" : "Undo", () => this.undo(given), properties);
  }

  question() {
    if (this.span) return ["What was it doing ", el("b", null, spanText(this.span)), this.span.to > this.span.from ? ` (${duration(this.span.to - this.span.from)})?` : "?"];
    return this.recent ? `What has it been doing for the last ${duration(this.recent)}?` : "What is it doing now?";
  }

  answer(span) {
    this.onShow(span);
    this.pick(span);
  }

  request({ time, reason }) {
    if (reason === NO_MODEL) return el("p.row.warn", null, "Label some moments of each class, so that it can learn these sensors.");
    // A date drops microseconds, and so stays at or before the frame, which is where a label looks for it.
    const span = { from: seconds(time), to: seconds(time) };
    return el("p.row", null, `It was unsure ${spanText(span)}.`, action("Answer", () => this.answer(span)));
  }
}
