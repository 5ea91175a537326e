"""Saving typed objects as a `State`, and loading them again.

The fields of a dataclass are its state, except those that are marked `Unsaved`. A field may hold a dataclass, a named
tuple, a list, tuple, set, deque or dict of such things, an array, bytes, a `State`, or what JSON can hold.

>>> @dataclass
... class Tally:
...     _tell: Unsaved[object]
...     _seen: dict[int, set[str]]
>>> state = snapshot(Tally(print, {3: {"b", "a"}}))
>>> state.meta
{'seen': [[3, ['a', 'b']]]}
>>> restore(tally := Tally(len, {}), state)
>>> tally == Tally(len, {3: {"a", "b"}})
True

A field is saved under its name, without a leading underscore. One that a state lacks keeps its first value. A saved
value for which there is no field is an error, so a field that is renamed needs a migration and is never lost silently.
"""

from __future__ import annotations

import copy
from array import array
from collections import deque
from collections.abc import Mapping, MutableSet, Sequence, Set
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from trainer.interface import State

_T = TypeVar("_T")
_UNSAVED = "unsaved"
#: The type of a field that is no part of the state: a collaborator, a setting, or something that is worked out again.
Unsaved = Annotated[_T, _UNSAVED]

_Arrays = dict[str, NDArray[Any]]
_PLAIN = (str, int, float, bool, NoneType)
_COLLECTIONS: dict[Any, type] = {list: list, Sequence: list, set: set, Set: set, MutableSet: set, frozenset: frozenset}


def snapshot(value: object) -> State:
    """The state of a dataclass, a named tuple or a dict with text keys. It is a copy, so another thread may write it.

    An array is named by the way to it, such as `hold/leads`, so `State.part` gives the state of one field.
    """
    arrays: _Arrays = {}
    return State(arrays, _to_json(value, "", arrays))


def restore(target: object, state: State) -> None:
    """Give a dataclass the values of a snapshot. The dataclasses that it holds keep their unsaved fields too."""
    _fill(target, state.meta, "", state.arrays)


def rebuild(kind: type[_T], state: State) -> _T:
    """A new dataclass or named tuple from a snapshot."""
    return cast("_T", _from_json(kind, state.meta, "", state.arrays))


@dataclass(frozen=True)
class _Field:
    name: str
    kind: Any


@cache
def _saved_fields(kind: type) -> dict[str, _Field]:
    """Of a dataclass or a named tuple, by their keys in a state."""
    hints = get_type_hints(kind, include_extras=True)
    names = [each.name for each in fields(kind)] if is_dataclass(kind) else list(hints)
    saved = (name for name in names if _UNSAVED not in getattr(hints[name], "__metadata__", ()))
    return {name.lstrip("_"): _Field(name, hints[name]) for name in saved}


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


def _is_mutable_dataclass(kind: Any) -> bool:
    return hasattr(kind, "__dataclass_params__") and not kind.__dataclass_params__.frozen


def _below(path: str, key: str | int) -> str:
    """Users' names are keys too, and may hold a slash."""
    return f"{path}{str(key).replace('%', '%25').replace('/', '%2F')}/"


def _to_json(value: Any, path: str, arrays: _Arrays) -> Any:
    """Arrays go into `arrays`, and leave None in their place."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | array | bytes):
        arrays[path[:-1]] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.array(value)
        return None
    if isinstance(value, State):
        arrays.update({path + name: each for name, each in value.arrays.items()})
        return value.meta
    kind: type = type(value)
    if _is_record(kind):
        value = {key: getattr(value, each.name) for key, each in _saved_fields(kind).items()}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _to_json(each, _below(path, key), arrays) for key, each in value.items()}
    items = value.items() if isinstance(value, Mapping) else sorted(value) if isinstance(value, Set) else value
    return [x if type(x) in _PLAIN else _to_json(x, _below(path, place), arrays) for place, x in enumerate(items)]


def _from_json(kind: Any, saved: Any, path: str, arrays: _Arrays) -> Any:
    if get_origin(kind) in (Union, UnionType):
        kinds = [each for each in get_args(kind) if each is not NoneType]
        kind = kinds[0] if len(kinds) == 1 else Any
    if saved is None:
        return _from_array(kind, arrays[path[:-1]]) if path[:-1] in arrays else None
    if kind is State:
        return State({name.removeprefix(path): x for name, x in arrays.items() if name.startswith(path)}, saved)
    if _is_record(kind):
        own = _fields_for(kind, saved)
        return kind(**{x.name: _from_json(x.kind, saved[key], _below(path, key), arrays) for key, x in own.items()})
    return _collection(kind, saved, path, arrays) if isinstance(saved, list | dict) else saved


def _from_array(kind: Any, saved: NDArray[Any]) -> Any:
    if kind is array:
        return array(saved.dtype.char, saved.tobytes())
    return saved.tobytes() if kind is bytes else saved.copy()


def _collection(kind: Any, saved: Any, path: str, arrays: _Arrays) -> Any:
    origin, inner = get_origin(kind), get_args(kind)

    def items(kinds: Sequence[Any]) -> list[Any]:
        pairs = enumerate(zip(kinds, saved, strict=True))
        return [_from_json(each, item, _below(path, place), arrays) for place, (each, item) in pairs]

    if origin in (dict, Mapping) and isinstance(saved, dict):
        return {key: _from_json(inner[1], each, _below(path, key), arrays) for key, each in saved.items()}
    if origin in (dict, Mapping):  # JSON has only text keys, so it was saved as pairs
        return dict(items([GenericAlias(tuple, inner)] * len(saved)))
    if origin is tuple:
        return tuple(items(inner[:1] * len(saved) if inner[-1] is ... else inner))
    if origin is deque or origin in _COLLECTIONS:
        return _COLLECTIONS.get(origin, deque)(items(inner * len(saved)))
    return copy.deepcopy(saved)  # plain JSON, such as a typed dict


def _fields_for(kind: type, saved: Mapping[str, Any]) -> dict[str, _Field]:
    known = _saved_fields(kind)
    if unknown := sorted(saved.keys() - known.keys()):
        raise ValueError(f"the state has {', '.join(unknown)}, for which {kind.__name__} has no field")
    return {key: known[key] for key in saved}


def _fill(target: object, saved: Mapping[str, Any], path: str, arrays: _Arrays) -> None:
    for key, field in _fields_for(type(target), saved).items():
        present = getattr(target, field.name, None)
        if is_dataclass(present) and _is_mutable_dataclass(field.kind):
            _fill(present, saved[key], _below(path, key), arrays)
        else:
            value = _from_json(field.kind, saved[key], _below(path, key), arrays)
            setattr(target, field.name, deque(value, present.maxlen) if isinstance(present, deque) else value)
