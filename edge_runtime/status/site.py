"""All the tasks of one service, the worst first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TypedDict

from edge_runtime.common.natural_order import natural
from edge_runtime.common.tables import table
from edge_runtime.status.attention import LEVELS, assess, blind
from edge_runtime.status.snapshot import Condition, SavedStatus, Status
from edge_runtime.status.text import dashboard_url


class SiteTrouble(TypedDict):
    failed: dict[str, str]  # why a task does not run. A map that never ran is under the name of its file.
    problems: dict[str, str]  # of the service itself


class SiteStatus(SiteTrouble):
    running: bool
    tasks: dict[str, Status | SavedStatus]


class TaskRow(Condition):
    task: str
    runs: bool


def task_rows(tasks: Mapping[str, Status | SavedStatus], failed: Mapping[str, str]) -> list[TaskRow]:
    rows: list[TaskRow] = [{"task": name, "runs": each["running"], **assess(each)} for name, each in tasks.items()]
    rows += [{"task": name, "runs": False, **blind(f"does not run: {reason}")} for name, reason in failed.items()]
    return sorted(rows, key=lambda row: (LEVELS.index(row["level"]), row["runs"], natural(row["task"])))


def site_text(site: SiteStatus) -> str:
    rows = task_rows(site["tasks"], site["failed"])
    cells = [
        [row["task"], row["level"], row["prediction"], row["sensors"], "; ".join(row["notes"]).replace("\n", "; ")]
        for row in rows
    ]
    counts = Counter(row["level"] for row in rows)
    lines = [
        f"Tasks: {', '.join(f'{counts[level]} {level}' for level in LEVELS if counts[level]) or 'none'}.",
        *(f"Problem with the {part}: {problem}." for part, problem in site["problems"].items()),
    ]
    urls = (dashboard_url(each) for each in site["tasks"].values() if "outputs" in each)
    lines += dict.fromkeys(f"Dashboard: {url.partition('/tasks/')[0]}/" for url in urls if url)
    lines.append("For one task in full: edge-runtime status --task NAME")
    return table(["task", "condition", "prediction", "sensors", "needs a look"], cells) + "\n\n" + "\n".join(lines)
