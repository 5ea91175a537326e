// The card with unfamiliar episodes, the baseline and silence.
"use strict";

const SHOWN_EPISODES = 3;
const SILENCES = [["1 hour", 3600], ["8 hours", 28800]];
let askedIfNormal = null; // the episode

function episodeAnswers({ id }) {
  async function answer(label) {
    const given = await change("Not labelled", "api/labels", "POST", { label, episode: id });
    if (!given) return;
    forgetTyped(`name-${id}`);
    sayLabelled(given);
  }
  // A slip of the finger must not make a fault normal.
  const normal = askedIfNormal === id ? action("Yes, it was healthy", () => answer("normal"), { className: "primary" })
    : action("This is normal", () => (askedIfNormal = id) && poll());
  return [nameField(`name-${id}`, answer), normal];
}

class WatchCard {
  /** `onShow` plots a span. */
  constructor(onShow) {
    Object.assign(this, { onShow, all: false, asking: false });
  }

  draw(status = this.status) {
    this.status = status;
    const ofAlarms = standingAlarms(status).map((each) => episodeOf(each, status));
    const own = status.episodes.filter((each) => !ofAlarms.includes(each)).reverse();
    const episodes = own.filter((each, place) => this.all || place < SHOWN_EPISODES || typed(`name-${each.id}`));
    const more = episodes.length < own.length && action(`Show all ${own.length}`, () => Object.assign(this, { all: true }).draw());
    const none = ofAlarms.some(Boolean) ? "There is only that of the alarm above." : "Nothing unfamiliar has happened.";
    fill(byId("episodes"), own.length ? episodes.map((each) => this.episode(each)) : el("p.soft", null, none), more);
    fill(byId("known-names"), status.classes.map((value) => el("option", { value })));
    fill(byId("upkeep"), this.baseline(), this.silence());
  }

  episode(episode) {
    const { id, ended, channels, label } = episode;
    const span = { from: seconds(episode.from), to: seconds(episode.to) };
    const reading = ({ feature, usual, value }) => el("p.soft", null, `${feature} was ${figure(value)}, expected ${figure(usual)}`);
    return el("div.stack.listed", { id: `episode-${id}` },
      el("p.row", null, el("span", null, el("b", null, `Episode ${id}`), el("span.soft", null, ` ${ended ? spanText(span) : `since ${clock(span.from)}`}`)), action("Show", () => this.onShow(span))),
      Object.values(channels).map(reading),
      label ? el("p", null, "Answered: ", el("b", null, label)) : el("div.buttons", null, episodeAnswers(episode)));
  }

  baseline() {
    const { baseline, silent_until: silenced, current } = this.status;
    const ask = (asking) => () => Object.assign(this, { asking }).draw();
    const learn = () => Object.assign(this, { asking: false }) && change("Not done", "api/baseline", "POST", {});
    if (!baseline) return null;
    const waiting = silenced ? "It waits for the end of the silence." : current?.prediction === "off" ? "It waits for the machine to run." : "";
    if (!baseline.done) return el("div.stack", { id: "baseline" }, el("p", null, `Learning what is normal: ${duration(baseline.learned)} of ${duration(baseline.needed)}. ${waiting}`), meter(baseline.learned / baseline.needed, "var(--accent)"));
    if (!this.asking) return el("p.row", null, "The baseline is learned.", action("Learn it again", ask(true)));
    const start = silenced ? "After the silence, the" : "The";
    return el("div.stack.warn", null, el("p", null, `${start} next ${duration(baseline.needed)} of running will count as normal. Is the machine healthy?`), el("div.buttons", null, action("Yes, learn it", learn), action("Cancel", ask(false))));
  }

  silence() {
    const silence = (span) => () => change("Not done", "api/silence", "POST", { for: span });
    const until = this.status.silent_until;
    if (until) return el("p.row.warn", null, `Silenced until ${clock(seconds(until))}.`, action("End the silence", silence(0)));
    return el("p.row", null, "Silence for maintenance:", el("span.row", null, SILENCES.map(([text, span]) => action(`For ${text}`, silence(span)))));
  }
}
