// How a page reaches the gateway: the token, and what is shown when the gateway is lost. The page defines `poll`.
"use strict";

const PATIENCE = { GET: 4000, POST: 20000, DELETE: 20000 }; // milliseconds

const page = { token: null, linked: false, heard: null, timer: null, round: 0 };

function clock(time) {
  const moment = new Date(time * 1000);
  const day = moment.toDateString() === new Date().toDateString() ? {} : { day: "numeric", month: "short" };
  return moment.toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit" });
}

async function call(path, method = "GET", body = undefined) {
  const headers = { ...(body && { "Content-Type": "application/json" }), ...(page.token && { Authorization: `Bearer ${page.token}` }) };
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
    answers = await Promise.all(paths.map((path) => call(path)));
  } catch (error) {
    failure = error;
  }
  if (round !== page.round) return;
  if (failure?.status === 401) return refused();
  if (answers && page.linked) remember(page.token);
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
  byId("login").hidden = true;
  byId("main").classList.toggle("stale", Boolean(failure));
  if (failure) showHealth("bad", "Not connected");
}

function showHealth(tone, text) {
  byId("health").className = `pill ${tone}`;
  fill(byId("health"), text);
}

/** A link may be old, so the token that was stored gets its turn. */
function refused() {
  if (!page.linked) return askForToken();
  const linked = page.token;
  remember();
  page.token ??= linked;
  poll();
}

function askForToken() {
  fill(byId("login-error"), page.token && "That is not the token.");
  remember(null);
  showHealth("soft", "Locked");
  byId("main").hidden = byId("lost").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

/** Without an argument, it recalls. */
function remember(token) {
  page.linked = false;
  if (token !== undefined) page.token = token;
  try {
    if (token === undefined) page.token = localStorage.getItem("token");
    else if (token) localStorage.setItem("token", token);
    else localStorage.removeItem("token");
  } catch {
    // Storage is switched off, so the token lasts as long as the page.
  }
}

/** A header cannot carry anything but ASCII, and such a token is simply a wrong one. */
const sendable = (token) => token.trim().replace(/[^ -~]/g, "?");

function recallToken() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (linked) Object.assign(page, { token: sendable(linked), linked: true });
  else if (!page.token) remember();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  remember(sendable(byId("token").value));
  event.target.reset();
  poll();
};
document.addEventListener("visibilitychange", () => document.hidden || poll());
