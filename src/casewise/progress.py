"""Long work says what it is doing here, and whoever runs it decides whether to show that."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
def noticing(reader: Callable[[str], None]) -> Iterator[None]:
    """Hand notices to `reader`, in place of warning."""
    token = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(token)


def report(step: str) -> None:
    if listener := _listener.get():
        listener(step)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
