"""What an output is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from edge_runtime.records import Estimate, Event, Prediction, Record
from edge_runtime.status.alarms import About, AlarmStatus
from edge_runtime.status.labels import LabelAnswer, Stretch
from edge_runtime.status.snapshot import ListedLabel, OutputStatus, Status

if TYPE_CHECKING:
    from edge_runtime.common.problems import Problems
    from edge_runtime.outputs.presence import Presence
    from edge_runtime.records import Outcome
    from edge_runtime.sensor_map import SensorMap
    from edge_runtime.store.history import Past
    from sensor_adapters.sources.mqtt import MqttConnection

KINDS: dict[type[Record], str] = {Prediction: "prediction", Event: "event", Estimate: "estimate"}


class Labeller(Protocol):
    def __call__(
        self,
        name: str | None,
        start: float | None = None,
        end: float | None = None,
        *,
        origin: str = "output",
        note: str | None = None,
        ask: bool = False,
        episode: str | None = None,
    ) -> LabelAnswer:
        """Label this moment, the moment `start`, a span or an episode, and return once that is safe on disk.

        None withdraws labels. With `ask`, a label that deserves a warning is not given: the answer has the warning and
        `asks`. Raises InputError for a label that is refused, and OSError for one that is in use but is not saved.
        """


class LabelBook(Protocol):
    """The ledger, on the wall clock."""

    def entries(self, most: int | None = None) -> list[ListedLabel]: ...

    def stretches(self, since: float | None = None) -> list[Stretch]: ...

    def undo(self, number: str) -> LabelAnswer: ...

    def redo(self, number: str) -> LabelAnswer: ...

    def silence(self, duration: object) -> dict[str, Any]: ...

    def learn_baseline_again(self) -> dict[str, Any]: ...


class AlarmDesk(Protocol):
    """The alarms, on the wall clock."""

    def listed(self, most: int | None = None) -> list[AlarmStatus]: ...

    def spans(self, since: float, until: float) -> list[tuple[float, float, About]]: ...

    def answer(self, request: Mapping[str, Any]) -> list[AlarmStatus]:
        """Acknowledge the `alarm`, which is a number or `all`, or `shelve` it for a time. It may have a `note`.

        Raises InputError for a request that is refused, and OSError for one that is in force but is not saved.
        """

    def take(self, payload: bytes) -> None:
        """The same as JSON, or only the number. A refusal is counted among the rejects."""


@dataclass(frozen=True)
class Context:
    """What the service lends to its outputs.

    All of it may be used from any thread, except that `status` and `label` wait for the pipeline, so they are not for
    use inside `send` and `update`.
    """

    sensor_map: SensorMap
    state_dir: Path
    mqtt: Callable[[str], MqttConnection]  # the connection of a source, by name
    now: Callable[[], float]  # the time as records carry it
    wake: Callable[[], None]  # asks for `Output.flush` soon
    status: Callable[[], Status]  # as `status --json` shows it
    label: Labeller
    problems: Problems  # for what goes wrong on an output's own threads
    ledger: LabelBook | None = None
    past: Past | None = None
    presence: Presence | None = None  # These two are there where the service has several tasks.
    pages: object = None  # the dashboard's `Pages`
    alarms: AlarmDesk | None = None


class Output:
    """A place for records. An error in one output costs the others nothing, and shows in the status.

    `send` and `update` are called with the pipeline held, so they must not wait for a disk or a network.
    """

    def send(self, record: Record) -> None:
        """Take a prediction, an event or an estimate."""

    def outcome(self, outcome: Outcome) -> None:
        """Take a frame's label, wherever it came from. The pipeline is held, as for `send`."""

    def update(self, status: Status) -> None:
        """Take the status: at the start, after each event, and every `service.status_every`."""

    def flush(self, sync: bool) -> None:
        """Write to disk, on the thread that is there for it. An OSError is reported and the call repeated later."""

    def report(self) -> OutputStatus:
        """This output's entry in the status."""
        return {}

    def suits(self, context: Context) -> bool:
        """Whether it can stay after a reload that left its own settings alone. Otherwise it is closed and made anew."""
        return True

    def close(self) -> None:
        """Let go of everything, within a second."""


def hear_alarm_requests(connection: MqttConnection, topic: str, context: Context) -> Callable[[], object]:
    """Returns what ends it. A retained request was for some earlier moment."""

    def hear(_topic: str, payload: bytes, retained: bool) -> None:
        if context.alarms and payload and not retained:
            context.alarms.take(payload)

    return connection.subscribe(topic, hear)
