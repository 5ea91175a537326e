"""The maps of several tasks in one service, and what they may not have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from edge_runtime.common.natural_order import natural
from edge_runtime.common.task_folders import names_a_folder
from edge_runtime.sensor_map.advice import advise
from edge_runtime.sensor_map.loading import load_map
from edge_runtime.sensor_map.root import SensorMap
from sensor_adapters.errors import InputError
from sensor_adapters.settings import BadKey, Settings
from sensor_adapters.sources.settings import MqttSettings, PortSettings


class TaskMap(NamedTuple):
    path: Path
    sensor_map: SensorMap


class Plan(NamedTuple):
    tasks: dict[str, TaskMap]
    refused: dict[Path, str]  # why, for each map that is not used
    stranded: dict[str, Path]  # the known tasks that have no usable map


def is_site(configs: Sequence[Path]) -> bool:
    return len(configs) > 1 or configs[0].is_dir()


def find_maps(configs: Iterable[Path]) -> list[Path]:
    """In a folder, a name that starts with `_` is a base for other maps. Raises InputError."""
    found: list[Path] = []
    for config in configs:
        try:
            inside = sorted(config.iterdir(), key=lambda path: (natural(path.stem), path)) if config.is_dir() else None
        except OSError as error:
            raise InputError(f"{config}: {error.strerror}") from None
        found += [config] if inside is None else filter(_is_map, inside)
    return list(dict.fromkeys(found))


def _is_map(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(("_", ".", "#"))


def load_live_map(path: Path, *, of_site: bool = False) -> SensorMap:
    sensor_map = load_map(path, of_site=of_site)
    if not any(sensor.source for sensor in sensor_map.sensors.values()):
        raise InputError(f"{path}: no sensor has a `source`, so there is nothing to read. Such a map is for `replay`.")
    if of_site and not names_a_folder(name := sensor_map.task.name):
        raise InputError(f"{path}: task.name: {name!r} cannot be the name of the task's folder. Choose another.")
    return sensor_map


def valid_maps(config: Path) -> list[SensorMap]:
    """The map, or all those of a folder. Raises InputError if one is not valid."""
    return [load_map(path, of_site=config.is_dir()) for path in find_maps([config])]


def plan_site(configs: Iterable[Path], before: Mapping[str, TaskMap], known: Mapping[str, Path] | None = None) -> Plan:
    """Which task runs with which map. One whose new map is refused keeps that of `before`.

    `known` has the file of each task of the last run, so that a mistake in one map never displaces another.
    """
    paths, earlier = find_maps(configs), {each.path: each.sensor_map for each in before.values()}
    files = {path.absolute(): path for path in paths}
    owners = {name: files[path] for name, path in (known or {}).items() if path in files}
    loaded, refused = {}, {}
    for path in paths:
        try:
            loaded[path] = load_live_map(path, of_site=True)
        except InputError as error:
            refused[path] = str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
    for path, new in loaded.items():
        if (owner := owners.get(new.task.name, path)) not in loaded:
            refused[path] = f"{path}: task.name {new.task.name!r} is that of {owner}. Give each task its own."
    while True:
        maps = {path: each for path in paths if (each := (earlier if path in refused else loaded).get(path))}
        if (conflict := _first_conflict(_by_right(maps, earlier, owners))) is None:
            tasks = {each.task.name: TaskMap(path, each) for path, each in maps.items()}
            unused = [path for path in refused if path not in maps]
            return Plan(tasks, refused, {name: path for name, path in owners.items() if path in unused})
        path, reason = conflict
        if path in refused:
            del earlier[path]
        refused[path] = f"{path}: {reason}"


def _by_right(
    maps: Mapping[Path, SensorMap], earlier: Mapping[Path, SensorMap], owners: Mapping[str, Path]
) -> list[TaskMap]:
    """First what is running, then what ran last, then what most maps agree on, then a file of its task's name."""
    users = Counter(repr(source) for each in maps.values() for source in each.sources.values())

    def right(candidate: TaskMap) -> tuple[int, ...]:
        path, each = candidate
        agreeing = min(
            (users[repr(x)] for x in each.sources.values() if isinstance(x, PortSettings)), default=len(maps)
        )
        return each != earlier.get(path), owners.get(each.task.name) != path, -agreeing, each.task.name != path.stem

    return sorted(map(TaskMap._make, maps.items()), key=right)


def _first_conflict(maps: Sequence[TaskMap]) -> tuple[Path, str] | None:
    owners: dict[Hashable, tuple[TaskMap, Settings | None]] = {}
    for each in maps:
        for claim, shared, rule in _claims(each.sensor_map):
            owner, theirs = owners.setdefault(claim, (each, shared))
            if owner is each:
                continue
            if shared is None or theirs is None:
                return each.path, f"{rule} is also that of {owner.path}. Give each task its own, as with ${{task}}."
            if keys := ", ".join(key for key, value in shared if value != getattr(theirs, key, None)):
                return each.path, f"{rule} is also that of {owner.path}, with another {keys}. Make them equal."
            if isinstance(shared, PortSettings) and (reason := _cannot_share(shared, each, owner)):
                return each.path, f"{rule} is also that of {owner.path}, and {reason}"
    return None


def _claims(sensor_map: SensorMap) -> Iterator[tuple[Hashable, Settings | None, str]]:
    """What only one may have, the settings under which it can be shared after all, and its key in the map."""
    yield ("task", sensor_map.task.name), None, f"task.name {sensor_map.task.name!r}"
    for name, source in sensor_map.sources.items():
        if isinstance(source, PortSettings):
            yield ("port", source.port), source, f"sources.{name}.port"
        elif isinstance(source, MqttSettings) and source.client_id:
            yield ("client", source.address, source.client_id), source, f"sources.{name}.client_id"
    for number, output in enumerate(sensor_map.outputs):
        if output.type == "jsonl":  # A record does not name its task.
            yield ("file", output.path), None, f"outputs[{number}].path"
        elif output.type == "mqtt" or output.type == "homeassistant":
            broker = sensor_map.sources[output.source]
            assert isinstance(broker, MqttSettings)
            yield ("topic", broker.address, output.topic), None, f"outputs[{number}].topic"


def _cannot_share(port: PortSettings, *maps: TaskMap) -> str | None:
    sensors = {
        name + f" in {path}": sensor
        for path, sensor_map in maps
        for name, sensor in sensor_map.sensors.items()
        if sensor_map.sources.get(sensor.source or "") == port
    }
    try:
        for sensor in sensors.values():
            port.check_neighbours(sensor, sensors)
    except BadKey as error:
        return str(error)
    return None


def site_advice(tasks: Mapping[str, TaskMap]) -> Iterator[str]:
    """For each map, and for a copy that still reads the machine or the labels of the map that it was copied from."""
    readers: dict[Hashable, str] = {}
    for task, (path, sensor_map) in tasks.items():
        yield from (f"{path}: {advice}" for advice in advise(sensor_map))
        inputs = {f"sensors.{name}": sensor for name, sensor in sensor_map.sensors.items()}
        for key, part in (inputs | {"labels": sensor_map.labels}).items():
            if part is not None and part.source is not None:
                read = sensor_map.sources[part.source].model_dump_json(), part.model_dump_json(exclude={"source"})
                if (first := readers.setdefault(read, task)) != task:
                    yield f"{path}: {key} reads just what {first} reads. Is it for the same machine?"
