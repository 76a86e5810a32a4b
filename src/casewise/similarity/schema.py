"""A table's columns as the case base understands them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, ColumnsError, listed, quoted
from casewise.names import name_key
from casewise.similarity import roles
from casewise.similarity.declaration import AUTO, IGNORE
from casewise.similarity.deltas import NewWords
from casewise.similarity.features import CATEGORY, Feature, describe
from casewise.tables import Records, as_frame
from casewise.tables.values import positional

_SIMPLE = {str, int, float, bool, type(None)}


@dataclass(frozen=True)
class Schema:
    columns: tuple[str, ...]
    """Every column of the training table, in its order."""
    features: tuple[Feature, ...]
    """In an order that follows from their values, so that the table's order changes nothing."""
    label: str | None
    aside: dict[str, str]
    """The columns that stay with a case but out of its similarity, each with its role."""

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def table_order(self) -> list[int]:
        """The features' numbers, as the training table had them."""
        number = {name: at for at, name in enumerate(self.names)}
        return [number[name] for name in self.columns if name in number]

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {name_key(name): name for name in self.columns}

    def conform(self, records: Records) -> pl.DataFrame:
        """The records as a frame whose columns are spelled as in the training table."""
        frame = as_frame(records)
        given = frame.columns
        if not given:
            return pl.DataFrame(schema=self.names)
        if self._exact.issuperset(given) and given[0] != "column_1":
            return frame
        if given == positional(len(given)):
            frame = frame.rename(dict(zip(given, self._by_position(given), strict=True)))
            given = frame.columns
        taken = set(given)
        renames = {}
        for name in given:
            known = self._folded.get(name_key(name))
            if name in self._exact or known is None:
                continue
            if known in taken:
                raise CasewiseError(f"Two columns could be {quoted(known)}. Remove one.")
            renames[name] = known
            taken.add(known)
        return frame.rename(renames) if renames else frame

    def _by_position(self, given: list[str]) -> Sequence[str]:
        """Columns with no names are the table's, those without its label, or just its features."""
        unlabelled = [name for name in self.columns if name != self.label]
        features = [self.names[at] for at in self.table_order]
        fitting = (
            names for names in (self.columns, unlabelled, features) if len(names) == len(given)
        )
        return next(fitting, given)

    def require(self, frame: pl.DataFrame) -> None:
        present = set(frame.columns)
        if lacking := [self.names[at] for at in self.table_order if self.names[at] not in present]:
            raise ColumnsError(
                f"The records lack the feature{'s' * (len(lacking) > 1)} {listed(lacking)}, "
                "which the case base needs."
            )

    def check(self, frame: pl.DataFrame) -> None:
        """Raise what `values` would about the cells of the features that the frame has."""
        for feature in self.features:
            if feature.name in frame and (feature.kind != CATEGORY or feature.measure):
                feature.values(frame[feature.name])

    def values(self, frame: pl.DataFrame) -> Array:
        """[feature, record] of a conformed frame: numbers, NaN if missing, and category codes."""
        columns = dict(zip(frame.columns, frame.get_columns(), strict=True))
        self.require(frame)
        values = np.empty((len(self.features), frame.height))
        for at, feature in enumerate(self.features):
            values[at] = feature.values(columns[feature.name])
        return values

    def values_of(self, record: Mapping[str, Any]) -> Array | None:
        """`values` for one record with no frame made, if it is spelled as the table was."""
        if self.worded or not all(map(record.__contains__, self.names)):
            return None
        cells = [record[name] for name in self.names]
        if not set(map(type, cells)) <= _SIMPLE:
            return None
        return np.array(list(map(Feature.value, self.features, cells)), np.float64)[:, None]

    @cached_property
    def worded(self) -> dict[int, Feature]:
        """The features that have a measure of words, by number."""
        return {at: feature for at, feature in enumerate(self.features) if feature.lexicon}

    def new_words(self, frame: pl.DataFrame) -> NewWords:
        found = {at: each.new_words(frame[each.name]) for at, each in self.worded.items()}
        return {at: words for at, words in found.items() if words}

    def plus(self, words: NewWords) -> "Schema":
        features = list(self.features)
        for at, new in words.items():
            features[at] = replace(features[at], categories=(*features[at].categories, *new))
        return replace(self, features=tuple(features))


def infer(
    table: pl.DataFrame,
    label: str | None,
    labels: Array,
    weights: Array,
    ignore: Sequence[str] = (),
    use: Sequence[str] = (),
    categorical: Sequence[str] = (),
    portable: Collection[str] | None = None,
    declared: Mapping[str, Any] | None = None,
) -> tuple[Schema, Array]:
    """The schema of a training table, and the table's values under it.

    If only some columns are `portable` between sources, the others are no features unless in `use`.
    """
    ignored, used, coded = (
        set(roles.find_columns(names, table.columns)) for names in (ignore, use, categorical)
    )
    kinds = dict(declared or {})
    left_out = {name for name, kind in kinds.items() if kind == IGNORE}
    ignored |= left_out - used - coded - {label}
    used |= kinds.keys() - left_out
    kinds |= {name: CATEGORY for name in coded if kinds.get(name, AUTO) in (AUTO, IGNORE)}
    if clash := (used | coded) & (ignored | {label}):
        raise CasewiseError(f"{listed(sorted(clash))} cannot be both a feature and not one.")
    target = None if label is None else table[label]
    features, aside = [], {}
    for at, column in enumerate(table):
        name = column.name
        if name in ignored:
            aside[name] = roles.IGNORED
        elif name == label:
            continue
        elif portable is not None and name not in portable and name not in used | coded:
            aside[name] = roles.named_role(name) or roles.SENSORS_OWN
        elif (
            name not in used and name not in coded and (why := roles.role(column, target, at == 0))
        ):
            aside[name] = why
        else:
            features.append(describe(column, weights, kinds.get(name)))
    if not features:
        raise CasewiseError(
            "No column is left to compare cases by. "
            + "".join(f"{quoted(name)} is {why}. " for name, why in list(aside.items())[:8])
            + ("Pass one to --use." if aside else "")
        )
    values = Schema(tuple(table.columns), tuple(features), label, aside).values(table)
    order = _by_content(values, labels, weights, [feature.name for feature in features])
    ordered = tuple(features[at] for at in order)
    return Schema(tuple(table.columns), ordered, label, aside), values[order]


def _by_content(values: Array, labels: Array, weights: Array, names: list[str]) -> list[int]:
    """An order of features that depends neither on their positions nor, ties aside, their names."""
    by_label = weights * np.sqrt(labels + 2)

    def signature(at: int) -> tuple[float, str]:
        tame = np.arctan(np.nan_to_num(values[at], nan=-0.7) / 7)
        return float(np.float32((tame * by_label).sum())), name_key(names[at])

    return sorted(range(len(names)), key=signature)
