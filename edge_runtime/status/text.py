"""A status in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from edge_runtime.common.tables import table
from edge_runtime.records import NO_MODEL, UNFAMILIAR
from edge_runtime.status.alarm_text import alarm_lines
from edge_runtime.status.attention import assess
from edge_runtime.status.handover import classes_by_state, verdict_words
from edge_runtime.status.name_lists import abridged
from edge_runtime.status.reason_text import reason_text
from edge_runtime.status.snapshot import Condition, PipelineStatus, SavedStatus, Score, Status, Verdict
from edge_runtime.status.watch_text import episode_lines, watch_lines

SHOWN_GENERATIONS = 20


def accuracy_table(scores: Sequence[Score]) -> str:
    return table([key.replace("_", " ") for key in Score.__annotations__], [list(each.values()) for each in scores])


def handover_lines(handover: Verdict) -> Iterator[str]:
    classes, by_state = handover["classes"], classes_by_state(handover)
    yield ". ".join(verdict_words(handover))
    if handover["agreement"] is not None:
        yield f"  Agreement with the old model: {handover['agreement']:.0%}, on {handover['frames']} unseen frames."
    if by_state["ready"]:
        yield f"  Ready: {', '.join(by_state['ready'])}."
    if by_state["carried"]:
        carried = (f"{name} ({classes[name]['agreement'] or 0:.0%})" for name in by_state["carried"])
        yield f"  Carried, with the share of the old sensor's history that is found: {', '.join(carried)}."
    if by_state["weak"]:
        weak = (f"{name} ({classes[name]['agreement'] or 0:.0%})" for name in by_state["weak"])
        yield f"  Often mistaken: {', '.join(weak)}."
    if by_state["untested"]:
        seen = (
            f"{name} ({classes[name]['frames']} of {classes[name]['needed']} frames)" for name in by_state["untested"]
        )
        yield f"  Untested, as the overlap has shown too little of them: {', '.join(seen)}."


def warning_lines(status: PipelineStatus, *, advice: bool = True) -> list[str]:
    """What went wrong. `advice` adds the handover, and whatever else a person should act on."""
    answerable = "running" in status  # a replay has nobody to answer to
    alarms, episodes = alarm_lines(status["alarms"], answerable), episode_lines(status, answerable)
    return [*alarms, *episodes, *(advice_lines(status) if advice else ()), *_reject_lines(status)]


def advice_lines(status: PipelineStatus) -> list[str]:
    return [*overlap_lines(status), *model_lines(status)]


def _service_lines(status: Status) -> Iterator[str]:
    for part, problem in status["problems"].items():
        yield f"Problem with the {part}: {problem}."
    for name, source in status["sources"].items():
        if not source["connected"] and f"{name}: " not in status["problems"].get("sources", ""):
            yield f"{name} is not connected: {source['error'] or 'it is still trying'}."


def overlap_lines(status: PipelineStatus) -> Iterator[str]:
    if handover := status["handover"]:
        yield from handover_lines(handover)


def _sight_lines(status: PipelineStatus) -> Iterator[str]:
    for sensor, channels in status["missing_channels"].items():
        yield f"{sensor} still reports, but without {', '.join(channels)}: silent or stuck. Check wiring and map."
    if unread := abridged(status["unread"]):
        yield (
            f"The machine is not called healthy without a live reading of {unread}. "
            "Bring that back, replace the sensor, or take it out of the map."
        )
    if lost := ", ".join(status["indistinguishable"]):
        yield (
            f"The live sensors cannot tell these classes from others: {lost}. It predicts unknown in their place. "
            "Bring any missing readings back, check the labels, or label these classes if the present sensors can "
            "tell them. To go on without a fault, list it in task.give_up."
        )
    if unproven := ", ".join(status["unproven"]):
        yield (
            f"The handover did not prove that the present sensors can tell: {unproven}. Answers may be wrong. "
            "Label these classes when they occur, or plug the old sensor in again."
        )
    if untested := ", ".join(status["learner"].get("untested", ())):
        if status["overlap"] or status["generation"] == 1:
            yield f"Not every present sensor has been tested on: {untested}."
        else:
            yield f"The present sensors took over without being tested on: {untested}. Label some such frames."


def model_lines(status: PipelineStatus) -> Iterator[str]:
    yield from watch_lines(status)
    yield from _copy_lines(status)
    yield from _sight_lines(status)
    if not status["labels"] and not status["model_version"] and not status["baseline"]:
        yield "There is no model yet, as no label has come."
    if any(request["reason"] == NO_MODEL for request in status["label_requests"]):
        yield "The model knows none of the live sensors, and predicts unknown until it gets labels."
    for each in status["labels_ahead"]:
        yield (
            f"Every frame from {each['from']:.19}Z to {each['to']:.19}Z is labelled {each['label']}, "
            f"whatever the machine does. `edge-runtime labels undo {each['id']}` ends that."
        )
    if status["pinned"]:
        yield f"Predictor {status['pinned']} is pinned: nothing newer is served until `edge-runtime models unpin`."
    if lost := ", ".join(status["lost_classes"]):
        yield (
            f"The newest predictor does not know {lost}, so the last good one stays. "
            f"Label some frames of {lost}, or go on without: `edge-runtime models accept`."
        )
    if status["refused_models"]:
        yield f"{status['refused_models']} predictors failed their check and were not served."


def copy_text(task: str) -> str:
    return (
        f"This state was learned as {task}, and those scores are not counted here. On another machine its model may "
        "be wrong, also about what is healthy. Then start with an empty state, and give the backup to "
        "`edge-runtime teach`."
    )


def _copy_lines(status: PipelineStatus) -> Iterator[str]:
    if (task := status["copied_from"]) and not status["labels"]:
        yield copy_text(task)


def _reject_lines(status: PipelineStatus) -> Iterator[str]:
    for origin, causes in status["rejects"].items():
        yield f"Rejected from {origin}: {', '.join(f'{cause} ({count})' for cause, count in causes.items())}."


def dashboard_url(status: Status) -> str | None:
    url = status["outputs"].get("dashboard", {}).get("url")
    return url if isinstance(url, str) else None


def condition_words(condition: Condition) -> str:
    return ", ".join([condition["level"], *condition["notes"][:1]])


def status_text(status: Status | SavedStatus) -> str:
    running = "running" if status["running"] else f"stopped, as of {status['time'] or 'its start'}"
    phase = "no sensor online" if status["outage"] else status["phase"]
    lines = [
        f"{status['task']}: {running}",
        f"Generation {status['generation']}, {phase}. Predictor {status['model_version'] or 'none'}.",
        f"Condition: {condition_words(assess(status))}.",
        f"{status['readings']} readings, {status['frames']} frames, {status['labels']} labels.",
    ]
    if last := status["prediction"]:
        start = "Prediction:" if status.get("current") else "No current prediction. The last was"
        novelty = "" if last["novelty"] is None else f" Novelty {last['novelty']:.2f}; 1 is the alarm level."
        confidence = f" ({last['confidence']:.0%})" if last["confidence"] else ""
        why = "" if last["prediction"] == UNFAMILIAR else f" {reason_text(last['reason'])}".rstrip()
        lines.append(f"{start} {last['prediction']}{confidence} at {last['time']}.{why}{novelty}")
    if "outputs" in status and (url := dashboard_url(status)):
        lines.append(f"Dashboard: {url}")
    sensors = [
        [name, each["state"], each["role"], each["readings"], each["last_reading"]]
        for name, each in status["sensors"].items()
    ]
    scores = status["accuracy"][-SHOWN_GENERATIONS:]
    parts = [
        "\n".join(lines),
        table(["sensor", "state", "role", "readings", "last reading"], sensors),
        accuracy_table(scores) if scores else "",
        "\n".join([*(_service_lines(status) if "problems" in status else ()), *warning_lines(status)]),
    ]
    if not status["running"] and status["handover"]:
        parts.append("That verdict is from before the service stopped. Start it and look again before you unplug.")
    return "\n\n".join(filter(None, parts))
