// The card from which labels are given and undone.
"use strict";

const RECENT = [["Now", 0], ["Last 10 s", 10], ["1 min", 60], ["5 min", 300]];
const SHOWN_LABELS = 4;

function choice(text, chosen, onclick) {
  return el("button", { type: "button", "aria-pressed": chosen, onclick }, text);
}

function spanText({ from, to }) {
  return to > from ? `from ${clock(from)} to ${clock(to)}` : `at ${clock(from)}`;
}

class LabelCard {
  /** `call` reaches the API, and `onPick` hears of the span that is about to be labelled, or null. `onShow` plots one. */
  constructor(call, onPick, onShow) {
    Object.assign(this, { call, onPick, onShow, recent: 0, span: null, given: [], asked: null, message: null, busy: false, connected: true });
  }

  pick(span, recent = 0) {
    Object.assign(this, { span, recent, asked: null });
    this.onPick(span);
    this.draw();
  }

  /** Recent spans are sent as relative times, since only the gateway knows its own clock. */
  give(label) {
    const when = this.span ?? (this.recent ? { from: `-${this.recent}s`, to: "now" } : {});
    return this.send("api/labels?ask=true", { label, ...when, ...this.note() });
  }

  note() {
    return byId("note").value.trim() ? { note: byId("note").value } : {};
  }

  /** The gateway asks first if the label would change many others, or is for the future. */
  send(path, label) {
    return this.attempt("Not labelled", async () => {
      const answer = await this.call(path, "POST", label);
      if (answer.asks) this.asked = answer;
      else {
        byId("note").value = "";
        this.pick(null, this.recent);
      }
    });
  }

  undo(given) {
    return this.attempt("Not undone", async () => {
      const answer = await this.call(`api/labels/${given.id}`, "DELETE");
      this.given = this.given.filter((each) => each.id !== given.id);
      return `Undid ${answer.label ?? "the withdrawal"} ${spanText(answer)}.`;
    });
  }

  async attempt(failure, change) {
    if (this.busy) return;
    Object.assign(this, { busy: true, asked: null, message: ["soft", "Saving…"] });
    this.draw();
    try {
      const note = await change();
      this.message = note && ["warn", note];
    } catch (error) {
      this.message = ["bad", error.status ? `${failure}: ${error.message}.` : "The gateway did not answer. See the timeline before trying again."];
    }
    this.busy = false;
    this.draw();
  }

  draw(status = this.status, given = this.given) {
    Object.assign(this, { status, given });
    if (!status) return;
    const disabled = !this.connected;
    fill(byId("when"), RECENT.map(([text, recent]) => choice(text, !this.span && this.recent === recent, () => this.pick(null, recent))));
    fill(byId("question"), this.question(), this.span && el("span.soft", null, " Answer under the timeline."));
    byId("classes").hidden = Boolean(this.span);
    // The second tap of a double tap would find the span gone, and label the present.
    const button = (name) => el("button", { type: "button", disabled, onclick: (event) => event.detail > 1 || this.give(name) }, dot(classColor(status.classes, name)), name);
    fill(byId("classes"), status.classes.map(button));
    fill(byId("chosen"), this.span && [el("p", null, this.question()), this.asked ? this.confirmation(this.asked) : el("div.classes", null, status.classes.map(button))]);
    const [tone, text] = this.message || (given.length ? [] : ["soft", "One tap teaches the model, and can be undone."]);
    fill(byId("given"), this.asked && !this.span && this.confirmation(this.asked), text && el(`p.row.${tone}`, null, text), given.slice(0, SHOWN_LABELS).map((each) => this.entry(each, disabled)));
    fill(byId("entries"), byId("ledger").open && (given.length ? given.map((each) => this.entry(each, disabled, true)) : el("p.soft", null, "There is no label yet.")));
    const requests = [...status.label_requests].reverse().map((each) => this.request(each));
    fill(byId("requests"), requests.length > 0 && el("h3", null, "Labels wanted"), requests);
  }

  confirmation({ label, from, to, note }) {
    return el("p.row.warn", null,
      el("span", null, "Label ", el("b", null, label), ` ${spanText({ from, to })}? ${note}`),
      el("button", { type: "button", onclick: () => this.send("api/labels", { label, from, to, ...this.note() }) }, "Yes"),
      el("button", { type: "button", onclick: () => this.pick(null, this.recent) }, "No"));
  }

  entry(given, disabled, linked = false) {
    const span = { from: seconds(given.from), to: seconds(given.to) };
    const when = spanText(span);
    const frames = given.frames ? plural(given.frames, "frame") : "no frame";
    const waits = !given.frames && seconds(given.to) >= seconds(this.status.time);
    const taught = given.origin === "taught"; // by another machine, so its times say nothing here
    const what = given.label === null ? ["Withdrew the labels"] : [given.frames ? "Labelled " : waits ? "Will label " : "Could not label ", el("b", null, given.label)];
    // The second tap of a double tap would land on the row that has moved up.
    const onclick = (event) => event.detail > 1 || this.undo(given);
    return el("p.row", null,
      el("span", null, ...(taught ? ["Was taught ", el("b", null, given.label), ". "] : [...what, ` ${when}. `]), el("span.soft", null, [frames, !taught && given.origin, given.note].filter(Boolean).join(" · "))),
      el("span.row", null, linked && !taught && action("Show", () => this.onShow(span)), el("button", { type: "button", disabled, onclick }, "Undo")));
  }

  question() {
    if (this.span) return ["What was it doing ", el("b", null, spanText(this.span)), "?"];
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
    return el("p.row", null, `It was unsure ${spanText(span)}.`, el("button", { type: "button", onclick: () => this.answer(span) }, "Answer"));
  }
}
