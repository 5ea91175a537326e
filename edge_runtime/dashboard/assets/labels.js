// The card from which labels are given and undone.
"use strict";

const RECENT = [["Now", 0], ["Last 10 s", 10], ["1 min", 60], ["5 min", 300]];
const SHOWN_LABELS = 3;

function choice(text, chosen, onclick) {
  return el("button", { type: "button", "aria-pressed": chosen, onclick }, text);
}

function spanText({ from, to }) {
  return to > from ? `from ${clock(from)} to ${clock(to)}` : `at ${clock(from)}`;
}

class LabelCard {
  /** `call` reaches the API, and `onPick` hears of the span that is about to be labelled, or null. */
  constructor(call, onPick) {
    Object.assign(this, { call, onPick, recent: 0, span: null, given: [], message: null, busy: false, connected: true });
  }

  pick(span, recent = 0) {
    Object.assign(this, { span, recent });
    this.onPick(span);
    this.draw();
  }

  /** Recent spans are sent as relative times, since only the gateway knows its own clock. */
  give(label) {
    const when = this.span ?? (this.recent ? { from: `-${this.recent}s`, to: "now" } : {});
    return this.attempt("Not labelled", async () => {
      const answer = await this.call("api/labels", "POST", { label, ...when });
      this.given = [answer, ...this.given].slice(0, SHOWN_LABELS);
      this.pick(null, this.recent);
      return answer.note;
    });
  }

  undo(given) {
    return this.attempt("Not undone", async () => {
      const answer = await this.call(`api/labels/${given.id}`, "DELETE");
      this.given = this.given.filter((each) => each !== given);
      return answer.note ?? `Withdrew ${given.label} ${spanText(given)}.`;
    });
  }

  async attempt(failure, change) {
    if (this.busy) return;
    Object.assign(this, { busy: true, message: ["soft", "Saving…"] });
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

  draw(status = this.status) {
    if (!(this.status = status)) return;
    const disabled = !this.connected;
    fill(byId("when"), RECENT.map(([text, recent]) => choice(text, !this.span && this.recent === recent, () => this.pick(null, recent))));
    fill(byId("question"), this.question());
    fill(byId("classes"), status.classes.map((name) =>
      el("button", { type: "button", disabled, onclick: () => this.give(name) }, dot(classColor(status.classes, name)), name)));
    // Only the newest can be undone, since it may lie on top of the others.
    const [tone, text] = this.message || (this.given.length ? [] : ["soft", "One tap teaches the model, and can be undone."]);
    fill(byId("given"), text && el(`p.row.${tone}`, null, text), this.given.map((each, index) =>
      el("p.row", null,
        el(`span.${index ? "soft" : ""}`, null, "Labelled ", el("b", null, each.label), ` ${spanText(each)}.`),
        index === 0 && el("button", { type: "button", disabled, onclick: () => this.undo(each) }, "Undo"))));
    const requests = [...status.label_requests].reverse().map((each) => this.request(each));
    fill(byId("requests"), requests.length > 0 && el("h3", null, "Labels wanted"), requests);
  }

  question() {
    if (this.span) return ["What was it doing ", el("b", null, spanText(this.span)), "?"];
    return this.recent ? `What has it been doing for the last ${duration(this.recent)}?` : "What is it doing now?";
  }

  request({ time, reason }) {
    if (reason === NO_MODEL) return el("p.row.warn", null, "Label some moments of each class, so that it can learn these sensors.");
    // A date drops microseconds, and so stays at or before the frame, which is where a label looks for it.
    const span = { from: seconds(time), to: seconds(time) };
    return el("p.row", null, `It was unsure ${spanText(span)}.`, el("button", { type: "button", onclick: () => this.pick(span) }, "Answer"));
  }
}
