"""What is kept of retired sensors: a file of frames for each, under a cap on the folder's size."""

from __future__ import annotations

import hashlib
import json
import logging
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from trainer.atomic_files import write_atomically
from trainer.interface import Sensor
from trainer.layout import Layout, rearranged
from trainer.memory.aside import SetAside
from trainer.memory.store import FrameRows, Memory

log = logging.getLogger(__name__)

MOST_ARCHIVED = 2048  # frames of one sensor
CHECKSUM_BYTES = 4  # bytes of CRC-32 after the safetensors data


class Archive:
    """A folder with the frames of retired sensors.

    When it is full, the sensors that retired first go first. A disk error loses one file and nothing else.
    """

    def __init__(self, folder: Path | None, cap: int) -> None:
        self._temporary = None if folder else tempfile.TemporaryDirectory(prefix="retired-sensors-")
        self.folder = Path(self._temporary.name) if self._temporary else Path(folder or "")
        self.cap = cap

    def _files(self, name: str | None = None) -> list[Path]:
        return sorted(self.folder.glob(f"*-{'*' if name is None else _key(name)}.frames"))

    def store(self, memory: Memory, name: str) -> None:
        layout = memory.layout
        rows = memory.kept[memory.reported([name])]
        rows = rows[_balanced(rows.targets.argmax(axis=1))]
        if not len(rows):
            return
        names = {"features": layout.sensors[name].features, "classes": memory.classes}
        arrays = {**rows.arrays(), "values": np.ascontiguousarray(rows.values[:, layout.slices[name]])}
        del arrays["real"], arrays["hops"], arrays["carried"]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            _write(self.folder / f"{memory.count:015d}-{_key(name)}.frames", arrays, names)
            for earlier in (*self._files(name)[:-1], *self.folder.glob("*.tmp")):  # a power cut leaves the latter
                earlier.unlink()
            self._keep_under_cap()
        except OSError as error:
            log.warning("the frames of retired sensor %r could not be kept: %s", name, error)

    def _keep_under_cap(self) -> None:
        used = 0
        for path in reversed(self._files()):
            used += path.stat().st_size
            if used > self.cap:
                path.unlink()

    def recall(self, memory: Memory, aside: SetAside, sensor: Sensor) -> bool:
        """Put a sensor's frames back into `memory`, which has its columns already. False if there are none."""
        try:
            arrays, names = _read(self._files(sensor.name)[-1])
        except IndexError:
            return False
        except (OSError, ValueError, SafetensorError) as error:
            log.warning("the kept frames of sensor %r cannot be read, so it is learned anew: %s", sensor.name, error)
            return False
        # It may have been retired with columns that are not declared just now. Those go by way of the memory.
        declared, features = memory.layout, tuple(dict.fromkeys([*sensor.features, *names["features"]]))
        aside.change_layout(Layout({**declared.sensors, sensor.name: replace(sensor, features=features)}.values()))
        values = rearranged(arrays["values"], names["features"], memory.layout.features, np.nan)
        memory.add_classes(names["classes"])
        number, taught = memory.numbers(names["classes"]), memory.by_class(arrays["taught"], names["classes"])
        real, hops = memory.layout.present(values), np.zeros(len(values), dtype=np.int64)
        serial, stamp, label = arrays["serial"], arrays["stamp"], number[arrays["label"]]
        memory.merge(FrameRows(serial, stamp, values, real, label, taught, hops, np.zeros_like(real)))
        aside.change_layout(declared)
        return bool(memory.reported([sensor.name]).any())

    def rename(self, old: str, new: str) -> None:
        for path in self._files():
            try:
                arrays, names = _read(path)
                if old in names["classes"]:
                    _write(path, arrays, names | {"classes": [new if n == old else n for n in names["classes"]]})
            except (OSError, ValueError, SafetensorError) as error:
                log.warning("the class %r could not be renamed in %s: %s", old, path, error)


def _write(path: Path, arrays: dict[str, np.ndarray], names: dict[str, Any]) -> None:
    data = safetensors.save({**arrays, "names": np.frombuffer(json.dumps(names).encode(), dtype=np.uint8)})
    write_atomically(path, data + _checksum(data))


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    data = path.read_bytes()
    if _checksum(data[:-CHECKSUM_BYTES]) != data[-CHECKSUM_BYTES:]:
        raise ValueError("its checksum is wrong")
    arrays = safetensors.load(data[:-CHECKSUM_BYTES])
    return arrays, json.loads(arrays.pop("names").tobytes())


def _key(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


def _balanced(classes: np.ndarray) -> np.ndarray:
    """The positions of up to MOST_ARCHIVED frames: the newest of each class."""
    newer = np.zeros(len(classes), dtype=np.int64)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        newer[members] = np.arange(len(members))[::-1]
    return np.sort(np.argsort(newer, kind="stable")[:MOST_ARCHIVED])
