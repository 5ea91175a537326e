// The card with unfamiliar episodes, the baseline and silence.
"use strict";

const SHOWN_EPISODES = 4;
const SILENCES = [["1 hour", 3600], ["8 hours", 28800]];

class WatchCard {
  /** `call` reaches the API, and `onShow` plots a span. */
  constructor(call, onShow) {
    Object.assign(this, { call, onShow, all: false, message: null, busy: false, asking: false });
  }

  async send(path, body) {
    if (this.busy) return;
    Object.assign(this, { busy: true, asking: false, message: null });
    try {
      await this.call(path, "POST", body);
    } catch (error) {
      this.message = error.status ? `Not done: ${error.message}.` : "The gateway did not answer.";
    }
    this.busy = false;
    this.draw();
  }

  draw(status = this.status) {
    this.status = status;
    const episodes = status.episodes.slice(this.all ? 0 : -SHOWN_EPISODES).reverse().map((each) => this.episode(each));
    if (episodes.length < status.episodes.length) episodes.push(action(`Show all ${status.episodes.length}`, () => this.draw(Object.assign(this, { all: true }).status)));
    fill(byId("episodes"), episodes.length ? episodes : el("p.soft", null, "Nothing unfamiliar has happened."));
    fill(byId("known-names"), status.classes.map((value) => el("option", { value })));
    fill(byId("upkeep"), this.message && el("p.bad", { role: "alert" }, this.message), this.baseline(), this.silence());
  }

  episode({ id, from, to, ended, channels, label }) {
    const when = ended ? spanText({ from: seconds(from), to: seconds(to) }) : `since ${clock(seconds(from))}`;
    const reading = ({ feature, usual, value }) => el("p", null, el("b", null, feature), ` ${figure(value)}, expected ${figure(usual)}`);
    const answer = (name) => name && this.send("api/labels", { label: name, episode: id });
    const typed = () => answer(byId(`name-${id}`).value.trim());
    const name = el("input", { id: `name-${id}`, placeholder: "What was it?", "aria-label": `A name for episode ${id}`, onkeydown: (event) => event.key === "Enter" && typed() });
    name.setAttribute("list", "known-names");
    return el("div.stack.episode", { id: `episode-${id}` },
      el(`p.row.${ended || label ? "soft" : "bad"}`, null, `Unfamiliar ${when}`, action("Show", () => this.onShow({ from: seconds(from), to: seconds(to) }))),
      Object.values(channels).map(reading),
      label ? el("p", null, "Answered: ", el("b", null, label))
        : el("div.row", null, action("This is normal", () => answer("normal")), name, action("Name it", typed)));
  }

  baseline() {
    const { baseline } = this.status;
    const ask = (asking) => () => this.draw(Object.assign(this, { asking }).status);
    if (!baseline) return null;
    if (!baseline.done) return el("div.stack", { id: "baseline" }, el("p", null, `Learning what is normal: ${duration(baseline.learned)} of ${duration(baseline.needed)}`), meter(baseline.learned / baseline.needed, "var(--accent)"));
    if (!this.asking) return el("p.row", null, "The baseline is learned.", action("Learn it again", ask(true)));
    return el("p.row.warn", null, `The next ${duration(baseline.needed)} will count as normal. Is the machine healthy?`, action("Yes, learn it", () => this.send("api/baseline", {})), action("Cancel", ask(false)));
  }

  silence() {
    const silence = (span) => () => this.send("api/silence", { for: span });
    const until = this.status.silent_until;
    if (until) return el("p.row.warn", null, `Silenced until ${clock(seconds(until))}.`, action("End the silence", silence(0)));
    return el("p.row", null, "Silence for maintenance:", el("span.row", null, SILENCES.map(([text, span]) => action(`For ${text}`, silence(span)))));
  }
}

/** The second tap of a double tap would land on the button that has taken its place. */
const action = (text, act) => el("button", { type: "button", onclick: (event) => event.detail > 1 || act() }, text);
