"""Long work says what it is doing here, and whoever runs it decides whether to show that."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


class Notice(UserWarning):
    """Something about the input that the user should know, though the work goes on."""


def notice(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=2)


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
