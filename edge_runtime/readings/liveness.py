"""Which sensors are alive, and the overlaps and generations that follow from that alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.records import Event, EventName, Phase, ShowTime
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.snapshot import LivenessStatus, Overlap, SensorLife
from sensor_adapters.sensors import SensorSettings

SETTLE_WITHOUT_TIMEOUTS = 60.0
KEPT_GENERATIONS = 100

#: A member belongs to the present generation, and a retired sensor died in an earlier one.
#: An abandoned one was a newcomer that stayed dead until its overlap ran out.
Role = Literal["member", "newcomer", "retired", "abandoned"]


@dataclass
class _Life:
    role: Role
    timeout: int
    last: int  # its last reading
    deadline: int  # when it dies, or died
    leaves_until: int = LONG_AGO  # a death up to this time still belongs to the last change of generation


@dataclass(init=False)
class Liveness:
    """The sensors' lives. Call `expire` at `deadline`, before anything later is `heard`. Times are microseconds.

    The work depends on the sensors of the present generation, never on the retired ones.
    After its fields have been restored, call `configure`.
    """

    generation: int
    online: tuple[str, ...]
    newcomers: frozenset[str]
    _lives: dict[str, _Life]
    _missing: set[str]  # dead members
    _first: int  # the first reading of all
    _overlap_since: int | None
    _newcomer_since: int  # since when some newcomer has been online without a break
    _serving_since: int  # the end of the last outage
    _history: list[tuple[int, int, list[str]]]  # of each generation: its number, its start and its sensors

    def __init__(self, sensor_map: SensorMap, emit: Callable[[Event], None]) -> None:
        self.generation, self.online, self.newcomers = 1, (), frozenset()
        self._lives, self._missing, self._history = {}, set(), []
        self._first, self._overlap_since, self._newcomer_since, self._serving_since = NEVER, None, NEVER, LONG_AGO
        self.phase: Phase = "steady"
        self.live_newcomers: frozenset[str] = frozenset()
        self.unheard: set[str] = set()  # taken to be online since a start, with no reading yet to show it
        self.deadline = NEVER  # nothing happens before it, and perhaps nothing at it
        self.behind: frozenset[str] = frozenset()  # their readings wait to be read, so they are not silent
        self._emit = emit
        self.configure(sensor_map, LONG_AGO)

    def configure(self, sensor_map: SensorMap, now: int) -> None:
        """Take new timeouts. A sensor that has left the map dies now, and is not missed."""
        task, self._map = sensor_map.task, sensor_map
        self._online = {name: self._lives[name] for name in self.online}
        finite = [sensor.timeout for sensor in sensor_map.sensors.values() if math.isfinite(sensor.timeout)]
        self._settle = micros(max(finite, default=SETTLE_WITHOUT_TIMEOUTS) if task.settle is None else task.settle)
        self._longest = micros(task.longest_overlap)
        if self.newcomers and not any(map(sensor_map.sensor, self.newcomers)):
            for name in sorted(self.newcomers):
                self.lost(name, now)
            self._end_overlap(now)
        for name, life in list(self._lives.items()):
            settings = sensor_map.sensor(name)
            if settings is None:
                self.lost(name, now)
                if self._overlap_since is None or (life.role == "member" and name not in self.leaving):
                    self._missing.discard(name)
                    del self._lives[name]
            elif life.timeout != (timeout := micros(settings.timeout)):
                life.timeout = timeout
                if name in self._online:
                    life.deadline = max(life.last + timeout, now)
        self.refresh()

    def heard(self, name: str, time: int, until: int) -> None:
        """The sensor reported at `time`, and from then to `until` was never silent for more than its timeout."""
        self.unheard.discard(name)
        if life := self._online.get(name):
            life.last, life.deadline = until, until + life.timeout
            return
        if not self._online:
            self._serving_since = time
        if life := self._lives.get(name):
            life.last, life.deadline = until, until + life.timeout
            event: EventName = "sensor_back"
        else:
            life = self._lives[name] = self._first_life(name, time, until)
            event = "sensor_online"
        roles: dict[Role, Role] = {"retired": "member", "abandoned": "newcomer"}
        life.role = roles.get(life.role, life.role)
        self._missing.discard(name)
        self._online[name] = life
        starts_overlap = life.role == "newcomer" and self._overlap_since is None
        if life.role == "newcomer":
            self.newcomers |= {name}
            self._newcomer_since = min(self._newcomer_since, time)
        if starts_overlap:
            self._overlap_since = time
        self.refresh()
        self._emit(Event(seconds(time), event, name))
        if starts_overlap:
            self._emit(Event(seconds(time), "overlap_started", name))

    def lost(self, name: str, time: int) -> None:
        life = self._online.pop(name, None)
        if life is None:
            return
        life.deadline = time
        self.unheard.discard(name)
        if life.role == "member" and time <= life.leaves_until and self._overlap_since is None:
            life.role = "retired"
        elif life.role == "member":
            self._missing.add(name)
        elif self.newcomers.isdisjoint(self._online):
            self._newcomer_since = NEVER
        self.refresh()
        self._emit(Event(seconds(time), "sensor_dead", name))
        if not self._online:
            self._emit(Event(seconds(time), "outage"))

    def expire(self, time: int) -> None:
        for name in [name for name, death in self.deaths().items() if death <= time and name not in self.behind]:
            self.lost(name, time)
        if self._overlap_end() <= time:
            self._end_overlap(time)
        self.refresh()

    def resume(self, stopped: int, now: int) -> None:
        """Nobody was listening from `stopped` to `now`, so that time counts against no sensor and no overlap."""
        for life in self._online.values():
            life.deadline = now + life.timeout
        self.unheard = {name for name, life in self._online.items() if life.timeout < NEVER}
        if self._newcomer_since < NEVER:
            self._newcomer_since = now
        if self._overlap_since is not None:
            self._overlap_since += now - stopped
        if self._first < NEVER and stopped <= self._first + self._settle:
            self._first += now - stopped
        self.refresh()

    def fall_behind(self, sensors: frozenset[str]) -> None:
        self.behind = sensors
        self.refresh()

    def deaths(self) -> dict[str, int]:
        """When each live sensor's timeout runs out."""
        return {name: life.deadline for name, life in self._online.items()}

    def outlives(self, name: str, time: int) -> bool:
        """Whether it is online and has been heard in this run, and its timeout does not run out before `time`."""
        return name in self._online and name not in self.unheard and self._online[name].deadline >= time

    def knows(self, name: str) -> bool:
        return name in self._lives

    def settings(self, name: str) -> SensorSettings | None:
        """None for a sensor that has left the map."""
        return self._map.sensor(name)

    @property
    def members(self) -> list[str]:
        """The sensors of the present generation, alive or not."""
        return sorted({*self._online, *self._missing} - self.newcomers)

    @property
    def replaced(self) -> frozenset[str]:
        """The sensors of this generation that the map says the newcomers replace, even if they have left the map.

        A misspelt or outdated hint is no hint, and a dead newcomer has no say while another lives.
        """
        settings = map(self._map.sensor, self.newcomers.intersection(self._online) or self.newcomers)
        named = frozenset(each.replaces for each in settings if each and each.replaces)
        return frozenset(filter(self._is_of_this_generation, named))

    def _is_of_this_generation(self, name: str) -> bool:
        life = self._lives.get(name)
        return life.role in ("member", "newcomer") if life else name in self._history[-1][2]

    @property
    def leaving(self) -> frozenset[str]:
        """The members that the newcomers are there to replace. Where the map does not say, that may be any."""
        members = frozenset(self.members)
        return members & (self.replaced or members)

    def _first_life(self, name: str, time: int, until: int) -> _Life:
        settings = self._map.sensor(name)
        assert settings is not None
        if not self._history:
            self._first = time
            self._history.append((1, time, []))
        members = self._history[-1][2]  # one that was out of the map for a while is no newcomer
        if self.generation == 1 and time <= self._first + self._settle and name not in members:
            members.append(name)
        timeout = micros(settings.timeout)
        return _Life("member" if name in members else "newcomer", timeout, until, until + timeout)

    def _overlap_end(self) -> int:
        if self._overlap_since is None or not self._online:
            return NEVER
        death = min((self._lives[name].deadline for name in self.leaving & self._missing), default=NEVER)
        if (named := self.replaced) and named.isdisjoint([*self.members, *self.newcomers]):
            death = LONG_AGO  # they left the map before the overlap
        replaced = max(death, self._newcomer_since) + self._settle
        # After an outage the sensors get time to come back, or the first of them would make a generation alone.
        return min(replaced, max(self._overlap_since + self._longest, self._serving_since + self._settle))

    def _end_overlap(self, time: int) -> None:
        joined = sorted(self.newcomers.intersection(self._online))
        failed = sorted(self.newcomers.difference(joined))
        leaving = self.leaving
        self.newcomers, self._overlap_since, self._newcomer_since = frozenset(), None, NEVER
        for name in failed:
            self._lives[name].role = "retired" if joined else "abandoned"
        if not joined:
            self.refresh()
            self._emit(Event(seconds(time), "overlap_abandoned", details={"newcomers": failed}))
            return
        retired = {name: self._lives[name] for name in leaving & self._missing}
        self._missing -= leaving
        for life in retired.values():
            life.role = "retired"
        leaves_until = max((life.deadline for life in retired.values()), default=LONG_AGO) + self._settle
        for name, life in self._online.items():
            life.leaves_until = leaves_until if name in leaving else LONG_AGO
            life.role = "member"
        self.generation += 1
        self._history = [*self._history[1 - KEPT_GENERATIONS :], (self.generation, time, list(self._online))]
        self.refresh()
        details = {"generation": self.generation, "joined": joined, "retired": sorted(retired)}
        self._emit(Event(seconds(time), "generation_changed", details=details))

    def refresh(self) -> None:
        self.online, self.live_newcomers = tuple(self._online), self.newcomers.intersection(self._online)
        self.phase = "overlap" if self._overlap_since is not None else "degraded" if self._missing else "steady"
        deaths = (life.deadline for name, life in self._online.items() if name not in self.behind)
        self.deadline = min([self._overlap_end(), *deaths])

    def sensor_status(self, name: str, show: ShowTime) -> SensorLife:
        life = self._lives.get(name)
        if life is None:
            return {"state": "waiting", "role": None, "last_reading": None}
        return {
            "state": "online" if name in self._online else "dead",
            "role": "retired" if life.role == "abandoned" else life.role,
            "last_reading": show(seconds(life.last)),
        }

    def status(self, show: ShowTime) -> LivenessStatus:
        since = self._overlap_since
        overlap = None if since is None else Overlap(started=show(seconds(since)), newcomers=sorted(self.newcomers))
        return {
            "generation": self.generation,
            "phase": self.phase,
            "outage": bool(self._lives) and not self._online,
            "overlap": overlap,
            "generations": [
                {"generation": number, "started": show(seconds(time)), "sensors": list(sensors)}
                for number, time, sensors in self._history
            ],
        }
