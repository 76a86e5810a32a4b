"""Errors whose message says what is wrong, where, and what to do."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from typing import Any

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class CasewiseError(ValueError):
    """A problem with the user's input or files. The command prints it without a traceback."""


class RowError(CasewiseError):
    """A problem in one row of a table. Whoever read the table can add the file and line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"


class ColumnsError(CasewiseError):
    """Columns are lacking. Whoever read the table can add the file."""


class FormatError(CasewiseError):
    """The file is of a kind that cannot be used in this way, whatever its rows hold."""


class StoreError(CasewiseError):
    """A file of casewise's own cannot be used, through no fault of the request."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around imports from one of casewise's extras."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CasewiseError(
            f'This needs {error.name}. Run: pip install "casewise[{extra}]"'
        ) from None


def printable(value: object) -> str:
    """Text that a terminal will show, not obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text if len(text) <= 60 else text[:57] + "..."}"'


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    shown = ", ".join(map(quoted, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def whole(number: Any, what: str, least: float = -math.inf) -> int:
    if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < least:
        limit = f" from {least} up" * (least > -math.inf)
        raise CasewiseError(f"{what} must be a whole number{limit}, not {number!r}.")
    return int(number)


def unknown(what: str, name: object, known: Iterable[str]) -> CasewiseError:
    """The error for a name that is not among the known ones."""
    choices = list(known)
    close = get_close_matches(str(name), choices, n=1)
    hint = f"Did you mean {quoted(close[0])}?" if close else f"Choose from {listed(choices)}."
    return CasewiseError(f"There is no {what} {quoted(name)}. {hint}")
