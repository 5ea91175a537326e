"""The demo's sensor map."""

from __future__ import annotations

from edge_runtime.demo.pump import BASELINE, SENSORS
from sensor_adapters.value_types import format_duration

PERIOD, WINDOW, TIMEOUT = 1, 2, 10  # in the pump's seconds


def map_text(seed: int, speed: int = 1, port: str | None = None, page_port: int | None = None) -> str:
    """With a serial port, the map is for `run`, and its times are shortened as the pump is sped up."""
    spans = (PERIOD, WINDOW, TIMEOUT, BASELINE)
    every, window, timeout, baseline = (format_duration(round(span / speed, 6)) for span in spans)
    lines = [
        "# A simulated pump. Nothing here says when a sensor comes or goes, or which replaces which.",
        "version: 1",
        "task:",
        "  name: pump",
        f"  baseline: {baseline}",
        f"  every: {every}",
        f"  window: {window}",
        "learner:",
        f"  seed: {seed}",
        "sensors:",
    ]
    for name, fitted in SENSORS.items():
        lines += [
            f"  {name}:  # {fitted.what}",
            *(["    source: usb", "    format: csv", f"    prefix: '{name}:'"] if port else []),
            f"    channels: [{', '.join(fitted.channels)}]  # {', '.join(fitted.channels.values())}",
            f"    timeout: {timeout}",
        ]
    if port:
        lines += [
            "sources:",
            f"  usb: {{type: serial, port: {port}, baud: 115200}}",
            "labels: {source: usb, prefix: 'label:'}",
            *([] if page_port is None else [f"dashboard: {{port: {page_port}}}"]),
            "service: {log_level: warning}",
            "outputs:",
            "  - {type: jsonl, path: '-', records: [prediction, event]}",
        ]
    return "\n".join(lines) + "\n"
