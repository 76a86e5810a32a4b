"""Long work says what it is doing here, and whoever runs it decides whether to show that."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_reader: ContextVar[Callable[[str], None] | None] = ContextVar("reader", default=None)


class Notice(UserWarning):
    """Something about the input that the user should know, though the work goes on."""


def notice(text: str) -> None:
    if reader := _reader.get():
        reader(text)
    else:
        warnings.warn(text, Notice, stacklevel=2)


@contextmanager
def _set(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def noticing(reader: Callable[[str], None]) -> AbstractContextManager[None]:
    """Hand notices to `reader`, in place of warning."""
    return _set(_reader, reader)


def report(step: str) -> None:
    if listener := _listener.get():
        listener(step)


def listening(listener: Callable[[str], None]) -> AbstractContextManager[None]:
    return _set(_listener, listener)
