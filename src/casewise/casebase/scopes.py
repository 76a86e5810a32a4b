"""Scopes: the records that a taught case applies to.

A scope is one or more conditions, `column=value` or `column=subnet`, joined by commas.
"""

import ipaddress
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted
from casewise.names import value_key
from casewise.similarity import roles

EVERYWHERE = ""
_WIDEST = ("all", "any", "global", "everywhere", "*")
_ALIASES = {"host": roles.SOURCE_HOST, "subnet": roles.SOURCE_HOST, "port": roles.TARGET_PORT}

Shape = tuple[tuple[str, int | None], ...]
"""The columns of a scope's conditions, each with its subnet's prefix length if it has one."""


def source_column(columns: Iterable[str]) -> str | None:
    return next((name for name in columns if roles.is_named(roles.SOURCE_HOST, name)), None)


@lru_cache(maxsize=1 << 16, typed=True)
def _key(cell: object, prefix: int | None) -> str:
    key = value_key(cell)
    if prefix is None and ":" not in key:
        return key
    try:
        address = ipaddress.ip_address(key)
        return str(address if prefix is None else ipaddress.ip_network((address, prefix), False))
    except ValueError:
        return key


def parse(expression: str, columns: Sequence[str]) -> str:
    """A scope in its stored form. A bare address or subnet is the source host's."""
    if expression.strip().casefold() in _WIDEST:
        return EVERYWHERE
    conditions: list[tuple[str, int | None, str]] = []
    for condition in re.split(r",|\s+and\s+", expression):
        name, _, value = (
            part.strip(" \"'") for part in condition.replace("==", "=").rpartition("=")
        )
        try:
            network = ipaddress.ip_network(value, strict=False) if set(value) & set(".:") else None
        except ValueError:
            network = None
        if not value or name.endswith(("!", "<", ">")) or (not name and network is None):
            raise CasewiseError(
                f"Cannot read the scope {quoted(expression)}. "
                'Write it like "host=10.0.0.5", "host=10.0.0.0/24,port=22" or "all".'
            )
        column = _column(name or "host", columns)
        if network is not None and "/" in value:
            conditions.append((column, network.prefixlen, str(network)))
        else:
            conditions.append((column, None, _key(value, None)))
    return json.dumps(sorted(conditions, key=str), ensure_ascii=False)


def _column(name: str, columns: Sequence[str]) -> str:
    pattern = _ALIASES.get(name.casefold())
    if pattern and name.casefold() not in map(str.casefold, columns):
        name = next((column for column in columns if roles.is_named(pattern, column)), name)
    return roles.find_columns([name], columns)[0]


def only(column: str, cell: object) -> str:
    return json.dumps([(column, None, _key(cell, None))], ensure_ascii=False)


def shown(scope: str) -> str:
    return ",".join(f"{name}={value}" for name, _, value in json.loads(scope)) if scope else "all"


@dataclass(frozen=True)
class Scopes:
    """The scopes in use, numbered from 1 and grouped by shape, so many cost as little as one."""

    numbers: dict[str, int] = field(default_factory=lambda: {EVERYWHERE: 0})
    shapes: dict[Shape, dict[tuple[str, ...], int]] = field(default_factory=dict)

    def plus(self, scopes: Iterable[str]) -> "Scopes":
        new = [scope for scope in dict.fromkeys(scopes) if scope not in self.numbers]
        if not new:
            return self
        numbers, shapes = dict(self.numbers), {s: dict(keys) for s, keys in self.shapes.items()}
        for scope in new:
            conditions = json.loads(scope)
            shape = tuple((column, prefix) for column, prefix, _ in conditions)
            numbers[scope] = len(numbers)
            shapes.setdefault(shape, {})[tuple(key for *_, key in conditions)] = numbers[scope]
        return Scopes(numbers, shapes)

    def holding(self, frame: pl.DataFrame) -> Array:
        """[record, shape]: the scope of each shape that holds the record, or 0."""
        found = np.zeros((frame.height, len(self.shapes)), np.int32)
        for at, (shape, numbers) in enumerate(self.shapes.items()):
            if not all(column in frame for column, _ in shape):
                continue
            cells = pl.DataFrame(
                [frame[column].alias(str(i)) for i, (column, _) in enumerate(shape)]
            )
            kinds = cells.unique() if frame.height > 64 else cells
            prefixes = [prefix for _, prefix in shape]
            scopes = [numbers.get(tuple(map(_key, row, prefixes)), 0) for row in kinds.rows()]
            if kinds is cells:
                found[:, at] = scopes
            else:
                known = kinds.with_columns(scope=pl.Series(scopes))
                joined = cells.join(
                    known, cells.columns, "left", nulls_equal=True, maintain_order="left"
                )
                found[:, at] = joined["scope"]
        return found
