from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from edge_runtime.store.state.encoding import decode, encode
from trainer.interface import Floats, Handover, State
from trainer.saving import Unsaved, rebuild, restore, snapshot


class Span(NamedTuple):
    first: float
    last: float | None = None


@dataclass
class Inner:
    _listener: Unsaved[object] = None
    count: int = 0


@dataclass
class Everything:
    inner: Inner = field(default_factory=Inner)
    spans: dict[tuple[str, int], list[Span]] = field(default_factory=dict)
    pairs: set[tuple[str, str]] = field(default_factory=set)
    names: tuple[str, ...] = ()
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=2))
    model: bytes | None = None
    evidence: Handover | None = None
    other: State | None = None


@dataclass
class Arrays:
    by_name: dict[str, dict[str, Floats | None]]
    level: float = math.nan


def through_a_file(value):
    return decode(encode(snapshot(value)), "state")


def test_each_kind_of_value_comes_back_with_its_type():
    saved = Everything(
        Inner(count=np.int64(3)),
        {("a", 1): [Span(-math.inf), Span(0.1, math.inf)]},
        {("worn", "ok")},
        ("µ",),
        deque([1.0, 2.0]),
        b"\x00\xff",
        {"newcomers": ["new"], "ready": False},
        State({}, {"any": [1]}),
    )
    loaded = rebuild(Everything, through_a_file(saved))
    assert loaded == saved
    assert type(loaded.spans["a", 1][0]) is Span
    assert rebuild(Everything, through_a_file(Everything())) == Everything()


def test_arrays_are_copied_and_names_with_slashes_stay_apart():
    first, second = np.float32([1, np.nan]), np.float32([[2]])
    state = snapshot(Arrays({"a/b": {"c": first}, "a": {"b/c": second, "none": None}}))
    first[0] = 9
    loaded = rebuild(Arrays, decode(encode(state), "state"))
    np.testing.assert_equal(loaded.by_name, {"a/b": {"c": [1, np.nan]}, "a": {"b/c": [[2]], "none": None}})
    assert loaded.by_name["a"]["b/c"].dtype == np.float32
    assert math.isnan(loaded.level)


def test_restoring_keeps_collaborators_limits_and_the_fields_that_a_state_lacks():
    target = Everything(Inner(print), names=("kept",))
    restore(target, snapshot({"inner": Inner(len, 5), "recent": [1.0, 2.0]}))
    target.recent.append(3.0)
    assert target == Everything(Inner(print, 5), names=("kept",), recent=deque([2.0, 3.0]))


def test_a_value_whose_field_was_renamed_is_not_dropped():
    with pytest.raises(ValueError, match="the state has total, for which Inner has no field"):
        restore(Everything(), snapshot({"inner": {"total": 5}}))
