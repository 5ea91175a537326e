"""Opens what `replay` is given: logs or recordings, with a map or without."""

from __future__ import annotations

import logging
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from edge_runtime.recording import Entry, is_recording, read_recordings, recording_batches
from edge_runtime.recording.reader import file_number, recording_files
from edge_runtime.sensor_map import SensorMap, parse_map
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import saved_map
from sensor_adapters.errors import InputError
from sensor_adapters.logs import Log, open_logs
from sensor_adapters.logs.files import LogFile
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.readings import Batch
from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import CHANNEL_FRAME_KEYS, SensorSettings
from sensor_adapters.value_types import format_duration

log = logging.getLogger(__name__)


class Replayable(Protocol):
    """A log or a recording."""

    @property
    def progress(self) -> float: ...

    def __iter__(self) -> Iterator[Batch | Entry]: ...


@contextmanager
def open_input(
    paths: Sequence[str | Path],
    sensor_map: SensorMap | None,
    rejects: Rejects,
    options: LogOptions | None = None,
    state_dir: StateDir | None = None,
    notes: list[str] | None = None,
) -> Iterator[tuple[Replayable, SensorMap]]:
    """The log, which can be read more than once, and its map.

    Without `sensor_map` that is inferred from the log, as an addition to the map saved in `state_dir`, if any.
    Where the map came from, and what it assumes, is then logged and added to `notes`.
    """

    say = partial(_say, notes)
    recordings = [path for path in paths if is_recording(path)]
    if recordings and len(recordings) < len(paths):
        raise InputError(f"{recordings[0]} is a recording, and cannot be replayed together with other logs")
    if recordings:
        if clash := _clash(paths):
            say(
                f"{clash[0]} and {clash[1]} have the same number, so they seem to be from two gateways. They are "
                "merged into one signal. For two machines, replay one, and give the other to `edge-runtime teach`"
            )
        yield read_recordings(paths, rejects), sensor_map or _map_of_recording(paths, state_dir, say)
    else:
        with open_log(paths, sensor_map, rejects, options, state_dir, notes) as opened:
            yield opened


@contextmanager
def open_log(
    paths: Sequence[str | Path | LogFile],
    sensor_map: SensorMap | None,
    rejects: Rejects,
    options: LogOptions | None = None,
    state_dir: StateDir | None = None,
    notes: list[str] | None = None,
) -> Iterator[tuple[Log, SensorMap]]:
    """Like `open_input`, for what is known to be no recording."""
    if sensor_map:
        with open_logs(paths, options or sensor_map.log, sensor_map.sensors, rejects, sensor_map.labels) as opened:
            yield opened, sensor_map
    else:
        from edge_runtime.map_drafting import infer_map

        with open_logs(paths, options or LogOptions.model_validate({})) as opened:
            sensor_map = _adopt(infer_map(opened)[0], state_dir, partial(_say, notes))
            yield opened.with_map(sensor_map.sensors, rejects, sensor_map.labels), sensor_map


def _say(notes: list[str] | None, note: str) -> None:
    log.warning("%s", note)
    if notes is not None:
        notes.append(note)


def _clash(recordings: Sequence[str | Path]) -> tuple[Path, Path] | None:
    """Two files with one number. A gateway counts its files up."""
    first: dict[int, Path] = {}
    for file in (file for path in recordings for file in recording_files(Path(path))):
        if (number := file_number(file)) and first.setdefault(number, file).resolve() != file.resolve():
            return first[number], file
    return None


def _map_of_recording(paths: Sequence[str | Path], state_dir: StateDir | None, say: Callable[[str], None]) -> SensorMap:
    from edge_runtime.map_drafting.drafting import draft_map
    from edge_runtime.map_drafting.survey import survey

    if Path(paths[0]).is_dir() and (recorded_with := saved_map(StateDir(Path(paths[0])))):
        say(f"you gave no map, so the map is the one saved in {paths[0]}")
        return recorded_with
    text = draft_map(survey(recording_batches(paths)), None, str(paths[0]), "recording")
    return _adopt(parse_map(text, "the inferred map"), state_dir, say)


def _adopt(inferred: SensorMap, state_dir: StateDir | None, say: Callable[[str], None]) -> SensorMap:
    from edge_runtime.map_drafting.drafting import assumptions

    saved = saved_map(state_dir) if state_dir else None
    if saved is None:
        task = inferred.task
        sensors, classes = (
            textwrap.shorten(", ".join(names), 80, placeholder=" ...")
            for names in (inferred.sensors, task.first_classes)
        )
        every = task.every if task.every == "message" else format_duration(task.every)
        say(
            f"you gave no map, so the map is inferred from the log: sensors {sensors}; classes {classes}; "
            f"a frame every {every}. `edge-runtime init --from LOG` writes it out for editing."
        )
        for note in assumptions(inferred):
            say(note)
        return inferred
    say("you gave no map, so the map is the saved one, with any new sensors inferred from the log")
    # The saved map does not say how payloads are decoded, which a capture needs.
    found = {name: each for name, each in inferred.sensors.items() if name not in saved.sensors or each.format}
    found = {name: _framed_as_saved(each, saved.sensors.get(name), saved.task.window) for name, each in found.items()}
    return saved.model_copy(update={"sensors": saved.sensors | found, "labels": inferred.labels})


def _framed_as_saved(inferred: SensorSettings, saved: SensorSettings | None, window: float | None) -> SensorSettings:
    """A guess must not change the features that the model has learned."""
    if saved is None:
        return inferred if window else inferred.model_copy(update={"features": None})
    channels = {
        name: each.model_copy(update=saved.channels.get(name, each).model_dump(include=CHANNEL_FRAME_KEYS))
        for name, each in inferred.channels.items()
    }
    return inferred.model_copy(
        update={"channels": channels, "features": saved.features, "sample_rate": saved.sample_rate}
    )
