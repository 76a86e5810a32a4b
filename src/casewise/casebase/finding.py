"""Searching by example: some of the features, weights of one's own, and a filter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import filters, pins, rows
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, quoted, whole
from casewise.measures import Table
from casewise.names import value_key
from casewise.retrieval.engine import Engine
from casewise.retrieval.search import Queries, unpack
from casewise.similarity.features import CATEGORY, FIRST_UNSEEN, Feature
from casewise.similarity.roles import find_columns
from casewise.tables.frames import as_column, beside

_POOL = 10
"""Diverse results come from this many times as many of the most similar."""


@dataclass(frozen=True)
class Search:
    """The choices that `CaseBase.find` documents."""

    query: Mapping[str, Any]
    k: int = 5
    where: str | None = None
    weights: Mapping[str, float | str] | None = None
    floor: float = 0.0
    diverse: bool = False


@dataclass(frozen=True)
class Found:
    ids: Array
    similarity: Array
    features: list[str]
    alike: Array
    """[case, one of the query's `features`]"""

    def table(self, store: Store, state: State) -> pl.DataFrame:
        cases = rows.with_ids(state, self.ids, rows.by_id(store, state, self.ids)).get_columns()
        before, after = [cases[0], pl.Series("similarity", self.similarity)], []
        if self.features:
            after.append(pl.Series("similarities", self.alike).arr.to_struct(self.features))
        return beside(before, cases[1:], after, "original_")


def passing(store: Store, state: State, where: str | None) -> Array:
    """[case]: those in use that meet a filter."""
    live, own = state.engine.cases.live, {"case_id": lambda: pl.Series(np.arange(state.next_id))}
    if state.model.layout.families.rules:
        own["family"] = lambda: state.label_values.gather(state.engine.cases.label)

    def column(name: str) -> pl.Series:
        return own[name]().alias(name) if name in own else rows.column(store, state, name)

    if where is None or not where.strip():
        return live
    return live & filters.matching(where, [*state.schema.columns, *own], column)


def find(store: Store, state: State, search: Search, allowed: Array | None = None) -> Found:
    state.require_cases()
    whole(search.k, "k", 1)
    if not 0 <= search.floor <= 1:
        raise CasewiseError(f"The least similarity is from 0 to 1, not {search.floor}.")
    given, queries = _encoded(state, search.query)
    columns = {}
    if search.where or allowed is not None:
        columns["live"] = passing(store, state, search.where) & (
            True if allowed is None else allowed
        )
    if not given and not search.where:
        raise CasewiseError("Give the value of at least one feature, or a filter.")
    if not given:
        ids = np.flatnonzero(columns["live"])[: search.k]
        return Found(ids, np.ones(len(ids)), [], np.zeros(0))
    if state.scopes.shapes:
        columns["scope"] = np.zeros(state.next_id, np.int32)
    engine = state.engine.changed(_profiles(state, given, search.weights or {}), **columns)
    k = min(search.k * (_POOL if search.diverse else 1), state.next_id)
    ids, distances = unpack(engine.nearest(queries, k, voters=False)[0])
    similarity = engine.similarity(distances)
    kept = np.flatnonzero((ids >= 0) & (similarity >= search.floor - 1e-7))
    if search.diverse:
        others = replace(state.engine, rates=np.zeros(0))
        kept = kept[_varied(others, ids[kept], similarity[kept], search.k)]
    alike = engine.similarities(queries.take(np.zeros(len(kept), np.int64)), ids[kept])
    return Found(
        ids[kept], similarity[kept], [state.schema.names[j] for j in given], alike[:, given]
    )


def _encoded(state: State, query: Mapping[str, Any]) -> tuple[list[int], Queries]:
    """The features that the query gives, and the query as a record that lacks the others."""
    schema, words = state.schema, {}
    if not isinstance(query, Mapping):
        raise CasewiseError('A query is a dict, such as {"price": 5000}.')
    for name in find_columns(query, schema.columns, "feature"):
        if name in schema.aside or name == schema.label:
            why = schema.aside.get(name, "the label")
            raise CasewiseError(
                f"{quoted(name)} is {why}, not a feature. Filter on it with --where."
            )
    values = np.array([[0 if each.kind == CATEGORY else np.nan] for each in schema.features], float)
    given = []
    for j, cell in zip(pins.positions(schema, query), query.values(), strict=True):
        cell = list(cell) if isinstance(cell, set | frozenset | tuple | np.ndarray) else cell
        if isinstance(cell, list | dict) or value_key(cell):
            given.append(j)
            try:
                values[j] = (feature := schema.features[j]).value(cell)
            except RowError as error:
                raise CasewiseError(error.problem) from None
            if feature.lexicon:
                words[j] = feature.new_words(as_column(feature.name, [cell]))
            is_new = words[j] and isinstance(feature.measure, Table) if feature.lexicon else False
            if is_new or (feature.kind == CATEGORY and values[j] >= FIRST_UNSEEN):
                _notice_unseen(feature, cell)
    return given, Queries.of(state.model.encoding.space.encode(values))._replace(words=words)


def _notice_unseen(feature: Feature, cell: Any) -> None:
    close = get_close_matches(value_key(cell), feature.categories[:5000], n=1)
    hint = f" Did you mean {quoted(close[0])}?" if close else ""
    progress.notice(f"The base was built with no {quoted(cell)} in {quoted(feature.name)}.{hint}")


def _profiles(state: State, given: list[int], weights: Mapping[str, Any]) -> Array:
    factors = np.zeros(len(state.schema.names))
    factors[given] = 1
    for j, (name, value) in zip(
        pins.positions(state.schema, weights), weights.items(), strict=True
    ):
        if j not in given:
            raise CasewiseError(f"{quoted(name)} has a weight, but no value in the query.")
        factors[j] = pins.number(name, str(value).removesuffix("x"), 1e12)
    if not factors.any():
        raise CasewiseError("At least one weight must be above 0.")
    profiles = state.engine.profiles * factors
    profiles[~profiles.any(axis=1)] = factors
    return profiles / profiles.sum(axis=1, keepdims=True)


def _varied(engine: Engine, ids: Array, similarity: Array, k: int) -> list[int]:
    """Bounded greedy selection (Smyth and McClave): similar to the query, and unlike each other."""
    chosen: list[int] = []
    apart = np.ones(len(ids))
    while len(chosen) < min(k, len(ids)):
        quality = similarity + apart
        quality[chosen] = -1
        chosen.append(int(quality.argmax()))
        last = Queries.of(engine.cases.coordinates[np.full(len(ids), ids[chosen[-1]])])
        apart = np.minimum(apart, 1 - engine.similarity(engine.distances(engine.terms(last, ids))))
    return chosen
