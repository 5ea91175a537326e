"""Which task a log line is about, where one service runs several."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

current_task: ContextVar[str] = ContextVar("task", default="")


def for_task(name: str, function: Callable[P, T]) -> Callable[P, T]:
    """The function, with `name` before all that it logs. Without a name it is the function itself."""

    def named(*arguments: P.args, **keywords: P.kwargs) -> T:
        token = current_task.set(name)
        try:
            return function(*arguments, **keywords)
        finally:
            current_task.reset(token)

    return named if name else function
