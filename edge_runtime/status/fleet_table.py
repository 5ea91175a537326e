"""A list of machines for a terminal, with one line for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from edge_runtime.common.tables import table
from edge_runtime.status.attention import LEVELS
from edge_runtime.status.retained import Retained
from edge_runtime.status.snapshot import Condition

INCOMPLETE = (
    "The list may be incomplete: the broker did not show that it sent every status. "
    "Narrow the search with a topic in the URL, or raise the broker's max_queued_messages."
)
NOTHING_RETAINED = (
    "The list may be incomplete: the broker sent no retained message. Some, such as AWS IoT Core, send none through "
    "a wildcard. There, ask for one machine at a time, with its TOPIC/status in the URL."
)
HEADER = ("topic", "task", "host", "status", "sensors", "generation", "phase", "predictor", "as of")
SHOWN_NOTES = 3
WIDEST_CELL, WIDEST_NOTES = 60, 200  # characters. One long name would widen every row.


def fleet_text(fleet: Mapping[str, Retained]) -> str:
    rows = [_row(topic, status) for topic, status in fleet.items()]
    return table([*HEADER, "level", "prediction", "needs a look"], rows)


def count_text(fleet: Mapping[str, Retained], complete: bool) -> str:
    counts = Counter(each["condition"]["level"] for each in fleet.values())
    machines = f"{len(fleet)} machine{'s' * (len(fleet) != 1)}{'' if complete else ', and maybe more'}"
    return f"{machines}: {', '.join(f'{counts[level]} {level}' for level in LEVELS)}."


def _row(topic: str, status: Retained) -> list[object]:
    condition: Condition = status["condition"]
    now = status if status["status"] == "online" else {}
    phase = "outage" if now.get("outage") else now.get("phase")
    as_of = f"{time:.19}Z" if isinstance(time := status.get("time"), str) else None
    cells = [topic, status["task"], status.get("host"), status["status"], condition["sensors"], now.get("generation")]
    cells += [phase, now.get("model_version"), as_of, condition["level"], _prediction(condition)]
    return [*(_printable(cell, WIDEST_CELL) for cell in cells), _printable(_notes(condition["notes"]), WIDEST_NOTES)]


def _prediction(condition: Condition) -> str | None:
    name, confidence = condition["prediction"], condition["confidence"]
    return name if confidence is None else f"{name} ({confidence:.0%})"


def _notes(notes: list[str]) -> str:
    return "; ".join(notes[:SHOWN_NOTES]) + f"; and {len(notes) - SHOWN_NOTES} more" * (len(notes) > SHOWN_NOTES)


def _printable(cell: object, widest: int) -> object:
    """Anyone on the broker may have written it, and a terminal obeys control characters."""
    text = str(cell)
    if cell is None or (isinstance(cell, int) and len(text) <= widest):
        return cell
    if len(text) > widest:  # the end of a topic tells it from its neighbours
        text = f"{text[: widest // 2 - 2]}...{text[-widest // 2 + 1 :]}"
    return "".join(each if each.isprintable() else "?" for each in text)
