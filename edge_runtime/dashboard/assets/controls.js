// What the cards of a machine's page share: buttons, fields, messages, and the gateway's sentences.
"use strict";

const MESSAGE_TIME = { good: 6000, warn: 12000, bad: 12000 }; // milliseconds
const drafts = new Map(); // what has been typed, by the field's id
let messageTimer = null;

/** The second tap of a double tap would land on the button that has taken its place. */
function action(text, act, properties = {}) {
  return el("button", { type: "button", ...properties, onclick: (event) => event.detail > 1 || act() }, text);
}

function choice(text, chosen, onclick) {
  return el("button", { type: "button", "aria-pressed": chosen, onclick }, text);
}

/** What is typed into it stays, wherever on the page it is drawn next. */
function field(id, label, onEnter, properties = {}) {
  const oninput = ({ target }) => drafts.set(id, target.value);
  const onkeydown = (event) => {
    if (event.key === "Enter") onEnter(); // A handler that returned false would swallow the key.
  };
  return el("input", { id, value: drafts.get(id) ?? "", placeholder: label, "aria-label": label, autocomplete: "off", oninput, onkeydown, ...properties });
}

const typed = (id) => (drafts.get(id) ?? "").trim();

function forgetTyped(id) {
  drafts.delete(id);
  if (byId(id)) byId(id).value = "";
}

/** A field for the name of a class, which may be a new one, and its button. */
function nameField(id, onName) {
  const submit = () => (typed(id) ? onName(typed(id)) : byId(id).focus());
  const input = field(id, "What was it?", submit);
  input.setAttribute("list", "known-names");
  return [input, action("Name it", submit)];
}

/** Draws, and gives the focus back to a field that has moved. */
function keepingFocus(draw) {
  const { id, selectionStart, selectionEnd } = document.activeElement ?? {};
  draw();
  if (!drafts.has(id) || !byId(id) || byId(id) === document.activeElement) return;
  byId(id).focus({ preventScroll: true });
  byId(id).setSelectionRange(selectionStart, selectionEnd);
}

/** In sight wherever the page is scrolled to, and only for a while. */
function say(tone, text) {
  clearTimeout(messageTimer);
  Object.assign(byId("message"), { className: tone, hidden: false, onclick: () => (byId("message").hidden = true) });
  fill(byId("message"), prose(text));
  messageTimer = setTimeout(byId("message").onclick, MESSAGE_TIME[tone]);
}

let isChanging = false;

/** Asks the gateway for one change at a time. Returns its answer, or says why there is none. */
async function change(failure, ...request) {
  if (isChanging) return null;
  isChanging = true;
  document.body.classList.add("busy");
  try {
    return await call(...request);
  } catch (error) {
    say("bad", error.status ? `${failure}: ${error.message}.` : "The gateway did not answer. Look at the page before you try again.");
    return null;
  } finally {
    isChanging = false;
    document.body.classList.remove("busy");
    setTimeout(afterChange);
  }
}

function spanText({ from, to }) {
  return to > from ? `from ${clock(from)} to ${clock(to)}` : `at ${clock(from)}`;
}

/** By the gateway's clock, which need not agree with this device's. */
function ago(status, iso) {
  const age = seconds(status.time) - seconds(iso);
  return age < 1.5 ? "just now" : `${duration(age)} ago`;
}

/** The gateway writes for a terminal, with times in UTC and commands in backticks. */
function prose(text) {
  const local = text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, (iso) => clock(seconds(iso)));
  return local.split(/`([^`]+)`/).map((part, place) => (place % 2 ? el("code", null, part) : part));
}
