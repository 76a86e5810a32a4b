"""Reuse: a new problem's solution, from its precedents' solutions adapted to it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase import finding, rows
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted
from casewise.names import name_key, value_key
from casewise.similarity.roles import find_columns
from casewise.tables.frames import as_column, beside

Adaptation = str | Callable[[Mapping[str, Any], Mapping[str, Any]], Any] | None
"""None, "vote", "mean", "per COLUMN", or a function of the query and one precedent."""

_POWER, _OFFSET = 2, 0.01


@dataclass(frozen=True)
class Solution:
    values: dict[str, Any]
    intervals: dict[str, tuple[float, float]]
    """For each mean: the lowest and highest of the precedents' adapted values."""
    support: dict[str, float]
    """For each vote: the winner's share of it."""
    precedents: pl.DataFrame
    """As from `find`, with each one's `share` of the say, and any `adapted_` values."""


def solve(
    store: Store, state: State, search: finding.Search, wanted: Mapping[str, Adaptation]
) -> Solution:
    state.require_cases()
    names, columns = find_columns(wanted, state.schema.columns), state.schema.columns
    query = dict(
        zip(find_columns(search.query, columns, "feature"), search.query.values(), strict=True)
    )
    if not names:
        raise CasewiseError("Name at least one column to solve for.")
    methods, usable = dict(zip(names, wanted.values(), strict=True)), state.engine.cases.live
    for name, how in methods.items():
        if name in query:
            raise CasewiseError(f"{quoted(name)} is both given and asked for.")
        column = rows.column(store, state, name)
        is_given = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
        usable = usable & is_given.fill_null(False).to_numpy()
        methods[name] = how = how or ("mean" if column.dtype.is_numeric() else "vote")
        if isinstance(how, str) and name_key(how) != "vote" and not column.dtype.is_numeric():
            raise CasewiseError(f"{quoted(name)} holds no numbers, so only a vote can settle it.")
        if per := _per(how, query, state):
            usable = usable & (
                rows.column(store, state, per).cast(pl.Float64, strict=False).to_numpy() > 0
            )
    found = finding.find(store, state, search, usable)
    if not len(found.ids):
        raise CasewiseError("No case with a solution passes the filter and the least similarity.")
    say = state.weight[found.ids] * (1 - found.similarity + _OFFSET) ** -_POWER
    say /= say.sum()
    cases = rows.by_id(store, state, found.ids).to_dicts()
    solution, more = Solution({}, {}, {}, pl.DataFrame()), [pl.Series("share", say)]
    for name, how in methods.items():
        cells = [case[name] for case in cases]
        if callable(how):
            cells = [how(query, case) for case in cases]
        elif per := _per(how, query, state):
            size = _size(state, query, per)
            cells = [float(case[name]) * size / float(case[per]) for case in cases]
        adapted = as_column(f"adapted_{name}", cells)
        more += [adapted] * (callable(how) or bool(_per(how, query, state)))
        _settle(solution, name, adapted, say, isinstance(how, str) and name_key(how) == "vote")
    table = found.table(store, state).get_columns()
    precedents = beside(table[:2], table[2:], more, "original_")
    return Solution(solution.values, solution.intervals, solution.support, precedents)


def _per(how: Adaptation, query: Mapping[str, Any], state: State) -> str | None:
    """The feature that a solution is in proportion to."""
    if callable(how) or name_key(str(how)) in ("vote", "mean"):
        return None
    word, _, name = str(how).strip().partition(" ")
    if word.casefold() != "per" or not name:
        raise CasewiseError(f'Adapt by "vote", "mean" or "per FEATURE", not {quoted(how)}.')
    [name] = find_columns([name], state.schema.names, "feature")
    if not _size(state, query, name) > 0:
        raise CasewiseError(f"A solution per {quoted(name)} needs the query to give it, above 0.")
    return name


def _size(state: State, query: Mapping[str, Any], name: str) -> float:
    feature = state.schema.features[state.schema.names.index(name)].declared
    return feature.value(query.get(name)) if feature.kind == "number" else np.nan


def _settle(solution: Solution, name: str, cells: pl.Series, say: Array, by_vote: bool) -> None:
    if cells.dtype.is_numeric() and not by_vote:
        numbers = cells.cast(pl.Float64).to_numpy()
        solution.values[name] = float(numbers @ say)
        solution.intervals[name] = float(numbers.min()), float(numbers.max())
        return
    votes: Any = Counter()
    spelled = {value_key(str(cell)): cell for cell in reversed(cells.to_list())}
    for cell, share in zip(cells.to_list(), say.tolist(), strict=True):
        votes[value_key(str(cell))] += share
    winner, solution.support[name] = votes.most_common(1)[0]
    solution.values[name] = spelled[winner]
