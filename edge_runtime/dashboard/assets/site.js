// All machines of a gateway, the worst first.
"use strict";

const SITE_POLL_EVERY = 2000; // milliseconds

function poll() {
  return ask(["api/tasks"], SITE_POLL_EVERY, show);
}

function machineCard({ task, runs, level, prediction, confidence, sensors, notes: lines }) {
  const [tone, word] = LEVELS[level];
  const details = [confidence != null && `${percent(confidence)} sure`, sensors && `${sensors} sensors online`];
  return el(
    `${runs ? "a" : "div"}.card.machine.${level}`,
    runs ? { href: `tasks/${encodeURIComponent(task)}/` } : null,
    el("div.spread", null, el("h3", null, task), el(`span.pill.${tone}`, null, word)),
    el("p.verdict", null, prediction ?? "No prediction"),
    el("p.soft", null, details.filter(Boolean).join(" · ")),
    notes(lines.map((line) => [level === "ok" ? "soft" : tone, line])),
  );
}

function show({ host, version, problems, tasks, unlisted }) {
  const counts = Object.entries(LEVELS).map(([level, [, word]]) => [tasks.filter((task) => task.level === level).length, word]);
  const troubles = Object.entries(problems).map(([part, problem]) => ["warn", `Problem with the ${part}: ${problem}.`]);
  if (unlisted) troubles.push(["warn", `${plural(unlisted, "machine")} with another token cannot be shown. Enter that token below.`]);
  const worst = tasks[0].level === "ok" && troubles.length ? "attention" : tasks[0].level;
  document.title = `${host} · edge-runtime`;
  byId("main").hidden = false;
  byId("login").hidden = !unlisted;
  fill(byId("gateway"), `${host} · ${counts.filter(([number]) => number).map(([number, word]) => `${word}: ${number}`).join(" · ")}`);
  showHealth(...LEVELS[worst]);
  fill(byId("main"), troubles.length > 0 && el("div.card.problems", null, notes(troubles)), tasks.map(machineCard));
  fill(byId("footer"), `edge-runtime ${version}`);
}

function start() {
  recallToken();
  history.replaceState(null, "", location.pathname); // A token must not stay in the address.
  poll();
}

window.addEventListener("hashchange", start);
start();
