// Polls the gateway, and keeps the page in step with it.
"use strict";

const POLL_EVERY = 1000; // milliseconds
const LISTED_LABELS = 200;

const showSpan = (span) => past.show(span);
const past = new PastCard(call, (span) => labels.pick(span), poll);
const labels = new LabelCard((span) => past.select(span), showSpan);
const condition = new ConditionCard();
const [health, alarmList, watch] = [HealthCard, AlarmList, WatchCard].map((Card) => new Card(showSpan));
let linkedAlarm = null; // the number in the link that opened the page, until that alarm has been shown

function afterChange() {
  past.outdate();
  health.outdate();
  poll();
}

function poll() {
  const listed = byId("ledger").open ? LISTED_LABELS : SHOWN_LABELS;
  const paths = ["api/status", `api/history?span=${past.span}`, "api/events", `api/labels?limit=${listed}`, alarmList.path];
  return ask(paths, POLL_EVERY, (...answers) => keepingFocus(() => show(...answers)), (connected) => {
    labels.connected = connected;
    if (!connected) labels.draw();
  });
}

function show(status, history, { events }, ledger, { alarms }) {
  const [tone, word] = LEVELS[status.condition.level];
  byId("main").hidden = false;
  document.title = `${status.task} · edge-runtime`;
  fill(byId("task"), status.task);
  fill(byId("gateway"), `${status.host} · up ${duration(status.uptime)}`);
  showHealth(tone, word);
  condition.draw(status);
  byId("handover").classList.toggle("idle", !status.overlap);
  fill(byId("handover-body"), handoverCard(status));
  health.draw(status);
  labels.draw(status, ledger.labels);
  past.draw(status, history);
  alarmList.draw(status, alarms);
  watch.draw(status);
  fill(byId("sensors-body"), sensorsCard(status));
  byId("accuracy").hidden = !status.accuracy.some((each) => each.labelled);
  fill(byId("accuracy-body"), accuracyCard(status));
  fill(byId("model-body"), modelCard(status, history));
  fill(byId("events-title"), past.range ? "Events in the time shown" : "Events");
  fill(byId("events-body"), eventItems((past.range || !events.length ? past.past?.events : null) ?? events, clock));
  fill(byId("footer"), `edge-runtime ${status.version}. Times are the gateway's, shown in this device's time zone.`);
  if (linkedAlarm) showLinkedAlarm(alarms);
}

/** One that stands is at the top. One that has cleared may be far down the list. */
function showLinkedAlarm(alarms) {
  const found = byId(`alarm-${linkedAlarm}`) ?? byId(`listed-alarm-${linkedAlarm}`);
  if (!found && alarms.length > alarmList.limit) alarmList.limit *= 5;
  else linkedAlarm = null;
  found?.scrollIntoView({ block: found.id.startsWith("listed") ? "center" : "nearest" });
}

function start() {
  const link = new URLSearchParams(location.hash.slice(1));
  linkedAlarm = Number(link.get("alarm")) || null;
  recallToken();
  past.follow(link);
}

byId("ledger").ontoggle = () => poll();
byId("all").hidden = !/\/tasks\/[^/]+\/$/.test(location.pathname);
window.addEventListener("hashchange", start);
start();
