"""Puts the states of several objects into one, and takes them out again."""

from __future__ import annotations

from trainer.interface import State


def join(**parts: State) -> State:
    arrays = {f"{name}/{key}": array for name, part in parts.items() for key, array in part.arrays.items()}
    return State(arrays, {name: part.meta for name, part in parts.items()})


def part(state: State, name: str) -> State:
    prefix = f"{name}/"
    arrays = {key.removeprefix(prefix): array for key, array in state.arrays.items() if key.startswith(prefix)}
    return State(arrays, state.meta[name])
