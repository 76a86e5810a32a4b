"""Labels by number, and the families that they can be mapped to."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted, unknown
from casewise.names import numbering, value_key
from casewise.similarity.roles import NORMAL
from casewise.tables import read
from casewise.tables.frames import distinct_cells

MOST_LABELS = 10_000

FamilySource = str | os.PathLike[str] | Mapping[str, str | None]


def spelled(column: pl.Series) -> tuple[list[str], Array]:
    """A column's labels, each in its commonest spelling, and which one each row has, or -1."""
    if column.dtype.is_nested():
        raise CasewiseError(f"{quoted(column.name)} holds {column.dtype} values, not labels.")
    cells, inverse = distinct_cells(column.cast(pl.String))
    spellings: dict[str, Counter[str]] = {}
    for cell, count in zip(cells, np.bincount(inverse, minlength=len(cells)), strict=True):
        if key := value_key(cell):
            text = key if column.dtype.is_float() else " ".join(str(cell).split())
            spellings.setdefault(key, Counter())[text] += int(count)
    number = {key: at for at, key in enumerate(sorted(spellings))}
    names = [min(spellings[key].items(), key=lambda s: (-s[1], s[0]))[0] for key in number]
    return names, np.array([number.get(value_key(cell), -1) for cell in cells], np.int32)[inverse]


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    normal: tuple[bool, ...]
    unused: frozenset[int] = frozenset()
    """Those whose cases were all undone or have expired. They are as good as unknown."""

    @cached_property
    def _number(self) -> Callable[[str], int | None]:
        return numbering(
            (value_key(n), at) for at, n in enumerate(self.names) if at not in self.unused
        )

    @cached_property
    def is_normal(self) -> Array:
        return np.array(self.normal, np.bool_)

    @property
    def normal_names(self) -> list[str]:
        return [n for at, n in enumerate(self.names) if self.normal[at] and at not in self.unused]

    def find(self, name: object) -> int | None:
        return self._number(value_key(name))

    def number(self, name: object) -> int:
        if (number := self.find(name)) is None:
            raise unknown("label", name, self.names)
        return number

    def means_normal(self, name: str) -> bool:
        """Whether a label, known or not, is a normal one."""
        if (number := self.find(name)) is not None:
            return self.normal[number]
        return any(self.normal) and value_key(name) in NORMAL

    def plus(self, names: list[str], normal: bool = False) -> "Labels":
        new = [(n, normal or self.means_normal(n)) for n in names if self.find(n) is None]
        spare = {(self.names[at], self.normal[at]): at for at in self.unused}
        pairs = [*zip(self.names, self.normal, strict=True), *(p for p in new if p not in spare)]
        unused = self.unused - {spare[pair] for pair in new if pair in spare}
        return (
            Labels(tuple(n for n, _ in pairs), tuple(f for _, f in pairs), unused) if new else self
        )


@dataclass(frozen=True)
class Families:
    """Names or shell-style patterns, each with its family. The empty family is "nothing"."""

    rules: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, source: FamilySource | None) -> "Families":
        """From a mapping, or a file of labels and their families."""
        if source is None:
            return cls()
        pairs = list(source.items()) if isinstance(source, Mapping) else _pairs(source)
        rules: dict[str, str] = {}
        for pattern, family in pairs:
            name = str(family).strip() if value_key(family) else ""
            if value_key(rules.setdefault(value_key(pattern), name)) != value_key(name):
                raise CasewiseError(f"The families give {quoted(pattern)} two different families.")
        return cls(tuple(rules.items()))

    @cached_property
    def _exact(self) -> dict[str, str]:
        return {value_key(family): family for _, family in self.rules if family} | dict(self.rules)

    def family(self, label: str) -> str | None:
        """None if no rule speaks of it. A name beats a pattern, and the first pattern wins."""
        key = value_key(label)
        if key in self._exact:
            return self._exact[key]
        matches = (family for pattern, family in self.rules if fnmatchcase(key, pattern))
        return next(matches, label if key in NORMAL or not self.rules else None)

    def apply(
        self, names: list[str], numbers: Array, keep: bool = False
    ) -> tuple[list[str], Array]:
        """Like `spelled`, for families. `keep` lets a label that no rule speaks of stay itself."""
        families = [self.family(name) for name in names]
        if keep:
            families = [n if f is None else f for n, f in zip(names, families, strict=True)]
        merged, number = spelled(pl.Series(families, dtype=pl.String))
        return merged, np.append(number, -1).astype(np.int32)[numbers]


def _pairs(path: str | os.PathLike[str]) -> list[Any]:
    """A header that says neither "label" nor "family" is a rule that matches nothing."""
    table = read(path, header=False).cast(pl.String)
    top = [value_key(cell) for cell in table.row(0)] if table.height else []
    if "family" in top and len(top) > 1:
        others = [at for at, name in enumerate(top) if name != "family"]
        own = [at for at in others if top[at] in ("label", "pattern")] or others
        table = table[1:, [*own, top.index("family")]]
    if table.width != 2:
        raise CasewiseError(f'{path} must have two columns, or name them "label" and "family".')
    if table.is_empty() or table.to_series().has_nulls():
        raise CasewiseError(f"{path} needs a label or a pattern in each row, and at least one row.")
    return table.rows()
