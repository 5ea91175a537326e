"""What the served predictor takes for usual, and which channels make it answer otherwise."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from edge_runtime.predictor import Predictor
from edge_runtime.predictor.explanation import Expected, causes, groups_of
from edge_runtime.predictor.session import Outputs
from edge_runtime.records import UNFAMILIAR
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.history.history import rounded
from trainer.channels import channels_of
from trainer.interface import Floats
from trainer.layout import rearranged
from trainer.novelty.reference import LEARNED

MOST_NAMED, LEAST_SHARE = 4, 0.15
OUTSIDE = 0.75  # of the usual range, from its middle. Only the first channel is named with less.
BAND = 3.0  # standard deviations on each side of an expected value
MOST_TRIED = 256  # channels: those furthest from the usual


class Usual:
    """The healthy frames that travel with a predictor, or all of them if no class is the healthy one."""

    def __init__(self, predictor: Predictor, classes: Sequence[str], healthy: Collection[str]) -> None:
        self.predictor, self.classes = predictor, classes
        self.features: list[str] = predictor.session.metadata("features")
        named = [place for place, name in enumerate(classes) if name in healthy]
        self.healthy = named or np.flatnonzero(predictor.session.listed("usual")).tolist()
        self.frames: Floats = np.zeros((0, len(self.features)), np.float32)
        if examples := predictor.exported.examples:
            self.frames = examples.frames[np.isin(examples.classes, self.healthy) | (not self.healthy)]

    def ranges(self, features: Sequence[str]) -> Floats:
        """The lowest, the middle and the highest value of each. NaN where it is not known."""
        ordered = np.sort(rearranged(self.frames, self.features, features, np.nan), axis=0)
        last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
        padded = np.vstack([ordered, np.full((1, len(features)), np.nan, np.float32)])
        return np.take_along_axis(padded, np.array([0 * last, last // 2, last]), axis=0)

    def bands(self, values: Floats) -> dict[str, tuple[Floats, Floats]]:
        """For rows of its input: the lowest and the highest expected value of each feature. It needs a context."""
        kind, session = self.predictor.healthy_reference or LEARNED, self.predictor.session
        if not len(values) or not session.listed(f"{kind}rules") or (rules := session.rules(kind)).watched.all():
            return {}
        outputs, judged = session.run(values), session.metadata(f"{kind}novelty_features")
        usual, spread = outputs[f"{kind}usual"], BAND * outputs[f"{kind}spread"].astype(np.float64)
        spread[np.isnan(rearranged(values, self.features, judged, np.nan)[:, ~rules.watched]).any(axis=1)] = np.nan
        low, high = (usual - spread).T, (usual + spread).T
        return {name: (low[place], high[place]) for place, name in enumerate(judged) if rules.watched[place]}


def _deviating(usual: Usual, kind: str, block: Block, row: Floats, outputs: Outputs) -> list[dict[str, Any]]:
    """The channels that make a frame unfamiliar, each beside what was expected of it."""
    view, judged = (
        usual.predictor.view(kind, np.isnan(row)),
        usual.predictor.session.metadata(f"{kind}novelty_features"),
    )
    values, deviation = rearranged(row, usual.features, judged, np.nan), outputs[f"{kind}deviation"][0].astype(float)
    expected = Expected(judged, values, outputs[f"{kind}usual"][0], outputs[f"{kind}spread"][0])
    found = causes(deviation, view.given, view.rules.at_once, view.rules, groups_of(block.sensors, judged), 1)
    return [
        {
            "sensor": cause.group.sensor,
            "channel": cause.group.channel,
            "feature": judged[cause.column],
            "value": rounded(values[cause.column]),
            "usual": [
                rounded(expected.value(cause) + side * BAND * cause.noise * float(expected.spread[cause.column]))
                for side in (-1, 1)
            ],
            "share": round(cause.size / (sum(each.size for each in found) or 1), 3),
        }
        for cause in found
    ]


def reasons(usual: Usual, block: Block, sensitivity: float, unfamiliar: bool) -> dict[str, Any]:
    """For a block of one frame: what the predictor says of it, and the channels that lead to that.

    For a class, a channel counts by how much the class's lead falls when the channel reads as usual.
    """
    row, session = rearranged(block.values, block.features, usual.features, np.nan), usual.predictor.session
    if np.isnan(row).all():
        return {"says": None, "channels": []}
    outputs, (low, middle, high) = session.run(row), usual.ranges(usual.features)
    best, places = int(outputs["probabilities"].argmax()), {name: place for place, name in enumerate(usual.features)}
    channels = {
        (sensor.name, channel.name): columns
        for sensor in block.sensors
        for channel in channels_of(sensor)
        if (columns := [places[name] for name in map(sensor.features.__getitem__, channel.columns) if name in places])
    }
    with np.errstate(all="ignore"):
        far = np.nan_to_num(np.abs(row[0] - middle) / (high - low + 1e-9 * np.abs(middle)))
    kind = (usual.predictor.healthy_reference if best in usual.healthy else None) or LEARNED
    novelty = float(outputs[f"{kind}novelty"][0, 0]) * sensitivity if f"{kind}novelty" in outputs else 0.0
    says, weights = usual.classes[best], dict.fromkeys(channels, 0.0)
    # An alarm on a deviation that lasted has a novelty under 1 in each of its frames.
    if novelty >= 1 or (unfamiliar and novelty and best in usual.healthy):
        return {
            "says": UNFAMILIAR if novelty >= 1 else says,
            "channels": _deviating(usual, kind, block, row[0], outputs),
        }
    if best not in usual.healthy and len(usual.classes) > 1:
        tried = sorted(channels, key=lambda key: -far[channels[key]].max())[:MOST_TRIED]
        rows = row.repeat(len(tried) + 1, axis=0)
        for changed, key in zip(rows[1:], tried, strict=True):
            changed[channels[key]] = middle[channels[key]]
        logs = np.log(session.run(rows)["probabilities"].astype(np.float64) + 1e-30)
        leads = logs[:, best] - np.delete(logs, best, axis=1).max(axis=1)
        weights = dict(zip(tried, np.maximum(leads[0] - leads[1:], 0).tolist(), strict=True))
    total = sum(weights.values())
    found: list[dict[str, Any]] = []
    for key in sorted(weights, key=lambda key: -weights[key])[:MOST_NAMED]:
        column = max(channels[key], key=far.__getitem__)
        if weights[key] > LEAST_SHARE * max(weights.values()) and not (found and far[column] < OUTSIDE):
            found.append(
                {
                    **dict(zip(("sensor", "channel"), key, strict=True)),
                    "feature": usual.features[column],
                    "value": rounded(row[0, column]),
                    "usual": [rounded(low[column]), rounded(high[column])],
                    "share": round(weights[key] / total, 3),
                }
            )
    return {"says": says, "channels": found}
