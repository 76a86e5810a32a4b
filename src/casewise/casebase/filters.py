"""Filters over cases' columns, such as `price < 5000 and fuel in (gas, diesel)`."""

import ipaddress
import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, quoted
from casewise.names import value_key
from casewise.similarity.roles import find_columns
from casewise.tables.frames import distinct_cells
from casewise.tables.times import as_seconds, looks_like_times
from casewise.tables.values import as_numbers

LONGEST, DEEPEST = 10_000, 32

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|<=|>=|!=|<>|==|[^\s()=<>,!"&|]+|&&|\|\||\S""")
_PLAIN = str.maketrans("“”„[]", '"""()')
_QUOTED_OR_MARK = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|[“”„\[\]]""")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TESTS = {*_ORDERS, "=", "==", "!=", "<>", "in", "not", "contains"}
_ENDS = {"and", "or", "(", ")", ",", "", "=", "==", "!=", "<>", "!", '"', *_ORDERS}
_AND, _OR = ("and", "&", "&&", ","), ("or", "|", "||")
_ENDS |= {*_AND, *_OR}

Column = Callable[[str], pl.Series]


def matching(expression: str, names: Sequence[str], column: Column) -> Array:
    """[row]: whether it passes. `column` gives the one of each of the `names`."""
    if len(expression) > LONGEST:
        raise CasewiseError(f"The limit on a filter is {LONGEST:,} characters.")
    parser = _Parser(expression, names, column)
    passing = parser.either(0)
    parser.expect("")
    return passing


def _plain(match: re.Match[str]) -> str:
    return match[0].translate(_PLAIN) if len(match[0]) == 1 else match[0]


class _Parser:
    def __init__(self, expression: str, names: Sequence[str], column: Column) -> None:
        self._text, self._names, self._column = expression, names, column
        self._tokens = ["", *reversed(_TOKEN.findall(_QUOTED_OR_MARK.sub(_plain, expression)))]

    def _takes(self, *words: str) -> bool:
        if found := self._tokens[-1].casefold() in words:
            self._tokens.pop()
        return found

    def _error(self) -> CasewiseError:
        place = f"at {quoted(self._tokens[-1])}" if self._tokens[-1] else "at its end"
        return CasewiseError(
            f"Cannot read the filter {quoted(self._text)} {place}. "
            'Write it like "price < 5000 and fuel in (gas, diesel)".'
        )

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise self._error()

    def either(self, depth: int) -> Array:
        if depth > DEEPEST:
            raise CasewiseError(f"The limit on a filter's nesting is {DEEPEST} levels.")
        passing = self._both(depth)
        while self._takes(*_OR):
            passing = passing | self._both(depth)
        return passing

    def _both(self, depth: int) -> Array:
        passing = self._one(depth)
        while self._takes(*_AND):
            passing = passing & self._one(depth)
        return passing

    def _one(self, depth: int) -> Array:
        is_negated = self._takes("not")
        if self._takes("("):
            passing = self.either(depth + 1)
            self.expect(")")
            return passing ^ is_negated
        column = self._column(find_columns([self._phrase(_ENDS | _TESTS)], self._names)[0])
        is_negated ^= self._takes("not")
        if (test := self._tokens[-1].casefold()) not in _TESTS - {"not"}:
            raise self._error()
        self._tokens.pop()
        is_list = test == "in" and self._takes("(")
        values = [self._phrase(_ENDS)]
        while is_list and self._takes(","):
            values.append(self._phrase(_ENDS))
        if is_list:
            self.expect(")")
        passing = reduce(operator.or_, (_tested(column, test, value) for value in values))
        return passing ^ is_negated ^ (test in ("!=", "<>"))

    def _phrase(self, ends: set[str]) -> str:
        """Words up to the next sign. Within quotes, anything."""
        words = []
        while self._tokens[-1].casefold() not in ends:
            word = self._tokens.pop()
            words.append(word[1:-1] if word[0] == word[-1] and word[0] in "\"'" else word)
        if not words:
            raise self._error()
        return " ".join(words)


def _tested(column: pl.Series, test: str, value: str) -> Array:
    is_temporal = column.dtype in (pl.Date, pl.Datetime)
    is_exact = test != "contains" and bool(value_key(value))
    if test in _ORDERS or (is_exact and (column.dtype.is_numeric() or is_temporal)):
        given = pl.Series(column.name, [value])
        is_time = is_temporal or (column.dtype == pl.String and looks_like_times(given))
        if is_time and value.isdecimal() and len(value) < 9:
            raise CasewiseError(f"Write {quoted(value)} as a date, such as 2024-03-31.")
        if column.dtype.is_integer() and re.fullmatch(r"-?\d{1,19}", value):
            return _ORDERS.get(test, operator.eq)(column, int(value)).fill_null(False).to_numpy()
        cells, bound = _ordered(column, is_time), _ordered(given, is_time)[0]
        if bound is None or (cells.is_null().all() and column.count()):
            kind = "a time" if is_time else "a number"
            raise CasewiseError(
                f"{quoted(column.name)} {test} {quoted(value)} needs {kind} on both sides."
            )
        return (
            _ORDERS.get(test, operator.eq)(cells.fill_nan(None), bound).fill_null(False).to_numpy()
        )
    if test != "contains" and not is_exact and column.dtype != pl.String:
        return (column.fill_nan(None) if column.dtype.is_float() else column).is_null().to_numpy()
    if column.dtype == pl.Boolean:
        value = {"1": "true", "yes": "true", "0": "false", "no": "false"}.get(value.lower(), value)
    if column.dtype.is_nested():
        column = (
            column.to_frame()
            .select(pl.struct(pl.first().alias("")).struct.json_encode())
            .to_series()
        )
    found, inverse = distinct_cells(column)
    return np.array(list(map(_word_test(test, value), found)), np.bool_)[inverse]


def _ordered(column: pl.Series, is_time: bool) -> pl.Series:
    if not is_time:
        if column.dtype.is_numeric():
            return column if column.dtype.is_float() else column.cast(pl.Float64)
        return as_numbers(column.cast(pl.String))[0].cast(pl.Float64)
    try:
        return as_seconds(column)
    except RowError as error:
        raise CasewiseError(error.problem) from None


def _word_test(test: str, value: str) -> Callable[[Any], bool]:
    key = value_key(value)
    if test == "contains":
        return lambda cell: cell is not None and value.casefold() in str(cell).casefold()
    try:
        network = ipaddress.ip_network(value if "/" in value else "", strict=False)
    except ValueError:
        return lambda cell: value_key(cell) == key

    def is_within(cell: Any) -> bool:
        try:
            return ipaddress.ip_address(str(cell).strip()) in network
        except ValueError:
            return value_key(cell) == key

    return is_within
