// Polls the gateway, and keeps the page in step with it.
"use strict";

const POLL_EVERY = 1000; // milliseconds
const LISTED_LABELS = 200;

const past = new PastCard(call, (span) => labels.pick(span), poll);
const labels = new LabelCard(change, (span) => past.select(span), (span) => past.show(span));
const watch = new WatchCard(change, (span) => past.show(span));

async function change(...request) {
  const answer = await call(...request);
  past.outdate();
  poll();
  return answer;
}

function poll() {
  const listed = byId("ledger").open ? LISTED_LABELS : SHOWN_LABELS;
  return ask(["api/status", `api/history?span=${past.span}`, "api/events", `api/labels?limit=${listed}`], POLL_EVERY, show, (connected) => {
    labels.connected = connected;
    if (!connected) labels.draw();
  });
}

function show(status, history, { events }, ledger) {
  byId("main").hidden = false;
  document.title = `${status.task} · edge-runtime`;
  fill(byId("task"), status.task);
  fill(byId("gateway"), `${status.host} · up ${duration(status.uptime)}`);
  showHealth(...health(status));
  fill(byId("now-body"), nowCard(status));
  fill(byId("handover-body"), handoverCard(status));
  labels.draw(status, ledger.labels);
  watch.draw(status);
  past.draw(status, history);
  fill(byId("sensors-body"), sensorsCard(status));
  fill(byId("accuracy-body"), accuracyCard(status));
  fill(byId("model-body"), modelCard(status, history));
  fill(byId("events-title"), past.range ? "Events in the time shown" : "Events");
  fill(byId("events-body"), eventItems((past.range || !events.length ? past.past?.events : null) ?? events, clock));
  fill(byId("footer"), `edge-runtime ${status.version}. Times are the gateway's, shown in this device's time zone.`);
}

function start() {
  recallToken();
  past.follow(new URLSearchParams(location.hash.slice(1)));
}

byId("ledger").ontoggle = () => poll();
byId("all").hidden = !/\/tasks\/[^/]+\/$/.test(location.pathname);
window.addEventListener("hashchange", start);
start();
