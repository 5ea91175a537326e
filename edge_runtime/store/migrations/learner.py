"""Migrates a learner's state from formats 1 and 2. That of another package's learner stays as it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trainer.catalogue import BASELINES, VARIANTS
from trainer.interface import Sensor, State
from trainer.layout import Layout
from trainer.memory.store import FrameRows, Memory, SavedMemory
from trainer.saving import snapshot

_Part = dict[str, Any]
_LINE = ("source", "old", "sensor", "new", "gain", "offset", "trusted", "proven", "leads", "vouched")
_NEWEST_ANSWERS = 2048  # of each class, that the handover test keeps


def migrate_learner(old: State) -> State:
    method, own = old.meta["method"], State(old.arrays, old.meta["learner"])
    if method not in (*VARIANTS, *BASELINES):
        return old
    arrays, meta = snapshot(_old3s(own) if method in VARIANTS else _reference_method(own))
    return State(arrays, {**old.meta, "learner": meta})


def _only(saved: Mapping[str, Any], *keys: str, **renamed: str) -> _Part:
    """Those of the keys that were saved. `renamed` has the earlier key of each that has a new one."""
    return {new: saved[old] for new, old in ({key: key for key in keys} | renamed).items() if old in saved}


def _numbered(old: State, name: str) -> Iterator[State]:
    if name in old.meta:
        parts = old.part(name, ".")
        yield from (parts.part(str(number), ".") for number in range(len(parts.meta)))


def _sensors(saved: list[Any]) -> list[Sensor]:
    return list(Layout.from_json(saved).sensors.values())


def _old3s(old: State) -> _Part:
    meta, progress, corrections = old.meta, old.meta["progress"], old.meta["corrections"]
    memory = _memory(old.part("memory", "."))
    schedule = {key: value for key, value in meta["schedule"].items() if not key.startswith("lessons")}
    shared = {
        "classes": meta["classes"],
        "seeds": _only(progress, "draws"),
        "roles": _only(meta["roster"], "generation", "present", "newcomers", "absent", "twins", enrolled="pupils"),
        "schedule": schedule | _only(meta["schedule"], taught="lessons", taught_due="lessons_due"),
        "aside": {"pieces": [{**about, "rows": _rows(arrays)} for arrays, about in _numbered(old, "aside")]},
        "backups": {"kept": [_backup(each, memory) for each in _numbered(old, "resting")]},
        **_only(progress, "filed_at", "teacher_wanted", "teacher_labels", "paired_since"),
        **_only(progress, withdrawn_lessons="given_back"),
    }
    began = {name: corrections["on_trial"].get(name, {}).get("start", memory.count) for name in corrections["affine"]}
    parts = {
        "state": shared,
        "handover": _handover_test(old, memory),
        "drift": meta["watch"],
        "surprise": _only(progress, "error_rate"),
        "jumps": _only(corrections, "back_at", "jumped_at", "checked_at"),
        "corrections": {"affine": corrections["affine"], "began": began},
        "rounds": _only(progress, "steps", "slices_left", "urgent", "scaled_at", "translated_at", "fitted", "untested"),
        "additions": _only(progress, "additions"),
        "replacements": _only(progress, unchecked="unchecked_heirs", reported="reported_heirs"),
        "familiar": _only(progress, strange="strange_frames", checked="checked_for_novelty"),
        **_only(progress, "examined_at", "published_at"),
    }
    model = _model(old.part("model", "."), memory) if "model" in meta else None
    return {"architecture": meta["architecture"], "memory": memory, "model": model, "parts": parts}


def _rows(arrays: Mapping[str, Any]) -> FrameRows:
    """In format 1, no values come from a twin."""
    return FrameRows(**{"carried": np.zeros_like(arrays["real"]), **arrays})


def _memory(old: State) -> SavedMemory:
    return SavedMemory(
        sensors=_sensors(old.meta["sensors"]),
        classes=tuple(old.meta["classes"]),
        count=old.meta["count"],
        recalled=old.meta.get("recalled", 0),
        withdrawn_classes=set(old.meta.get("disowned", ())),
        evicted=old.arrays["evicted"],
        kept=_rows(old.arrays_of("kept", ".")),
        recent=old.arrays_of("recent", "."),
        spare=old.arrays_of("spare", "."),
    )


def _backup(old: State, memory: SavedMemory) -> _Part:
    awaits, since, generation, present = old.meta["rest"]
    return {
        "model": _model(old, memory),
        "awaits": awaits,
        "since": since,
        "generation": generation,
        "present": present,
    }


def _model(old: State, saved_memory: SavedMemory) -> _Part:
    def network(name: str) -> _Part:
        return {**old.meta[name], "sensors": _sensors(old.meta[name]["sensors"]), **old.arrays_of(name, ".")}

    meta = old.meta
    if (known := meta.get("known")) is None:  # format 1
        memory = Memory()
        memory.load(saved_memory)
        known = sorted(memory.known(name for name, *_ in meta["new"]["sensors"]))
    return {
        "network": network("new"),
        "teacher": network("old") if "old" in meta else None,
        "guard": meta["guard"] and {"proven": meta["guard"][0], "untested": meta["guard"][1]},
        "known": known,
        "persistence": meta.get("persistence", {}),
        "lines": [dict(zip(_LINE, line, strict=False)) for line in meta.get("lines", ())],
        "risks": old.arrays_of("risks", "."),
        "optimiser": old.arrays_of("optimiser", "."),
    }


def _handover_test(old: State, memory: SavedMemory) -> _Part:
    trial, roles = old.meta["trial"], old.meta["roster"]
    if "trial.answers" in old.arrays:
        answers = {"table": old.arrays["trial.answers"], "dropped": trial["dropped"]}
        return {**{key: value for key, value in trial.items() if key != "dropped"}, "answers": answers}
    sensors = {each.name: each for each in memory.sensors}
    newcomers = [name for name in roles["newcomers"] if name in sensors]
    if len(newcomers) != 1 or newcomers != trial["newcomers"]:
        return {"newcomers": trial["newcomers"]}  # In format 1, one may have been credited with the proof of another.
    old_sensors = set(roles["present"]).difference(newcomers)
    members = {*roles["present"], *(name for name, left in roles["absent"].items() if left == roles["generation"])}
    unplug = old_sensors & (members & {sensors[newcomers[0]].replaces} or old_sensors)
    lineup = (name for name in (*newcomers, *sorted(old_sensors - unplug)) if name in sensors)
    return {
        "newcomers": newcomers,
        "unplug": unplug,
        "features": {name: sensors[name].features for name in lineup},
        "answers": _answers_from_tallies(trial, memory.classes),
        "relabelled": True,  # so that it is judged again
    }


def _answers_from_tallies(trial: Mapping[str, Any], classes: tuple[str, ...]) -> _Part:
    """Format 1 has only each class's newest outcomes, and no stamps by which a label could find them."""
    tables, dropped = [np.zeros((0, 6))], [0] * len(classes)
    for name, count in trial["counts"].items():
        number, rows = classes.index(name), np.full((count, 6), -1.0)
        stamp, _serial, _label, taught, answered, unaided = rows.T
        outcomes = np.where(trial["outcomes"][name], number, -1)
        own = [classes.index(answer) for expected, answer in trial["own"] if expected == name]
        stamp[:], taught[:] = np.finfo(np.float64).min, number
        answered[count - len(outcomes) :], unaided[count - len(own) :] = outcomes, own
        tables.append(rows[-_NEWEST_ANSWERS:])
        dropped[number] = count - len(tables[-1])
    return {"table": np.concatenate(tables), "dropped": dropped}


def _reference_method(old: State) -> _Part:
    meta = old.meta
    histories = {key.partition("/")[0].removeprefix("history ") for key in old.arrays if key.startswith("history ")}
    return {
        **_only(meta, "classes", "counts", "late"),
        "sensors": _sensors(meta["layout"]),
        "spaces": _only(meta["spaces"], "members", students="pupils", overlapping="elders"),
        "lineup": bytes(meta["lineup"]),
        "moments": old.arrays["scale/moments"],
        "histories": {name: old.arrays_of(f"history {name}") for name in sorted(histories)},
        "models": {name: (features, old.arrays_of(f"model {name}")) for name, features in meta["models"].items()},
    }
