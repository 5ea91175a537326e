// How a page reaches the gateway: the tokens, and what is shown when the gateway is lost. The page defines `poll`.
"use strict";

const PATIENCE = { GET: 4000, POST: 20000, DELETE: 20000 }; // milliseconds

const LEVELS = {
  alarm: ["bad", "Alarm"],
  blind: ["warn", "Not known"],
  attention: ["warn", "Needs a look"],
  ok: ["good", "OK"],
};

// `offered` is a token that was typed or came in a link, and has not been tried yet.
const page = { tokens: [], offered: null, locked: false, heard: null, timer: null, round: 0 };

function clock(time) {
  const moment = new Date(time * 1000);
  const day = moment.toDateString() === new Date().toDateString() ? {} : { day: "numeric", month: "short" };
  return moment.toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit" });
}

/** The machines of a gateway may have different tokens, and it picks the one that a machine needs. */
async function call(path, method = "GET", body = undefined, [token, ...further] = knownTokens()) {
  const headers = {
    ...(body && { "Content-Type": "application/json" }),
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(further.length > 0 && { "Further-Tokens": further.map(encodeURIComponent).join(",") }),
  };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE[method]) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** Fetches the paths, shows the answers, and polls again after `pause`. */
async function ask(paths, pause, show, onConnection = () => {}) {
  clearTimeout(page.timer);
  const round = ++page.round;
  let answers, failure;
  try {
    if (page.offered) await tryToken(page.offered, paths[0]);
    answers = await Promise.all(paths.map((path) => call(path)));
  } catch (error) {
    failure = error;
  }
  if (round !== page.round) return;
  if (failure?.status === 401) return askForToken();
  if (!document.hidden) page.timer = setTimeout(poll, pause);
  showConnection(failure);
  onConnection(!failure);
  if (answers) show(...answers);
}

function showConnection(failure) {
  if (!failure) page.heard = Date.now() / 1000;
  const since = page.heard ? ` What you see is from ${clock(page.heard)}.` : "";
  fill(byId("lost"), failure && (failure.status ? `The gateway refused: ${failure.message}.` : `Lost the gateway.${since} Trying again…`));
  byId("lost").hidden = !failure;
  if (page.locked) byId("login").hidden = true;
  page.locked = false;
  byId("main").classList.toggle("stale", Boolean(failure));
  if (failure) showHealth("bad", "Not connected");
}

function showHealth(tone, text) {
  byId("health").className = `pill ${tone}`;
  fill(byId("health"), text);
}

function askForToken() {
  page.locked = true;
  showHealth("soft", "Locked");
  byId("main").hidden = byId("lost").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

/** Keeps it only if it opens something by itself. If the gateway cannot be reached, it stays on offer. */
async function tryToken(token, path) {
  let fits = false;
  try {
    fits = (await call(path, "GET", undefined, [token])).token_fits ?? true;
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  if (fits) keepToken(token);
  if (page.offered !== token) return;
  page.offered = null;
  fill(byId("login-error"), !fits && "That is not the token.");
}

/** The newest first. Another tab may have added one. None is dropped when it is refused, as it may be another machine's. */
function knownTokens() {
  let stored = [];
  try {
    stored = localStorage.getItem("token")?.split("\n") ?? [];
  } catch {
    // Storage is switched off, so the tokens last as long as the page.
  }
  return [...new Set([...page.tokens, ...stored])];
}

function keepToken(token) {
  page.tokens = [...new Set([token, ...knownTokens()])];
  try {
    localStorage.setItem("token", page.tokens.join("\n"));
  } catch {
    // As above.
  }
}

/** A header cannot carry anything but ASCII, and such a token is simply a wrong one. */
const sendable = (token) => token.trim().replace(/[^ -~]/g, "?");

function recallToken() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (linked) page.offered = sendable(linked);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  page.offered = sendable(byId("token").value);
  event.target.reset();
  poll();
};
document.addEventListener("visibilitychange", () => document.hidden || poll());
