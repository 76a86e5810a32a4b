"""The stored cases as rows again, and as examples to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from casewise.casebase import scopes
from casewise.casebase.keeper import Keeper
from casewise.casebase.model import Encoding
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.casebase.understanding import groups, split
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.tables.frames import beside, stack, with_exactly
from casewise.weights.examples import Examples


def _whole(store: Store, state: State, first: int) -> pl.DataFrame:
    """A chunk with all the base's columns. A taught record may have lacked some."""
    return with_exactly(store.rows(first), state.schema.columns)


def by_id(store: Store, state: State, ids: Sequence[int] | Array) -> pl.DataFrame:
    """The rows of some cases, in the order asked for."""
    state.require_cases()
    wanted, firsts = np.asarray(ids, np.int64), store.firsts()
    for case in wanted[(wanted < 0) | (wanted >= state.next_id)][:1]:
        raise CasewiseError(f"There is no case {case}. Ids run from 0 to {state.next_id - 1}.")
    home = firsts[np.searchsorted(firsts, wanted, "right") - 1]
    parts = [
        _whole(store, state, first)[wanted[home == first] - first] for first in np.unique(home)
    ]
    if not parts:
        return _whole(store, state, 0).clear()
    return stack(parts)[np.argsort(np.argsort(home, kind="stable"))]


def with_ids(state: State, ids: Array, frame: pl.DataFrame, *more: pl.Series) -> pl.DataFrame:
    """Put `case_id` before the rows of cases and, if labels were mapped, `family` after them."""
    after = list(more)
    if state.model.layout.families.rules:
        after.insert(0, state.label_values.gather(state.engine.cases.label[ids]).alias("family"))
    return beside([pl.Series("case_id", ids, pl.Int64)], frame, after, "original_")


def in_use(keeper: Keeper, history: bool) -> Iterator[pl.DataFrame]:
    """All the cases in use, a chunk at a time. No lock is held between chunks."""
    store = keeper.store
    with keeper.reading() as state:
        state.require_cases()
        firsts, openings = store.firsts(), store.database.openings
        notes = {change.id: change.note for change in store.changes()}
    for first in firsts[firsts < state.next_id]:
        with keeper.reading():
            if store.database.openings != openings:
                raise CasewiseError(f"{store.database.name} was replaced while it was being read.")
            chunk, frame = store.chunk(first), _whole(store, state, first)
        more = []
        if history:
            expiry = chunk.expires and datetime.fromtimestamp(chunk.expires, UTC).replace(
                tzinfo=None
            )
            count, where = frame.height, list(map(scopes.shown, chunk.scopes or ()))
            more = [
                pl.Series("change", [chunk.change] * count),
                pl.Series("note", [notes[chunk.change]] * count, pl.String),
                pl.Series("scope", where or [None] * count, pl.String),
                pl.Series("expires", [expiry] * count, pl.Datetime("us")),
            ]
        yield with_ids(state, chunk.ids, frame, *more).filter(state.engine.cases.live[chunk.ids])


def _parts(store: Store, state: State) -> Iterator[tuple[int, pl.DataFrame]]:
    firsts = store.firsts()
    for first in firsts[firsts < state.next_id]:
        yield int(first), _whole(store, state, first)


def examples(store: Store, state: State, encoding: Encoding | None = None) -> Examples:
    """The cases in use that apply everywhere. What holds in one scope must not shape the rest."""
    state.require_cases()
    layout, cases = state.model.layout, state.engine.cases
    encoding = encoding or state.model.encoding
    values, group, year = [], [], []
    for _, frame in _parts(store, state):
        values.append(state.schema.values(frame))
        group.append(groups(layout, frame))
        year.append(encoding.years(frame))
    rows = Examples.of_rows(state.schema.features, np.hstack(values), cases.label, cases.mass)
    rows = split(layout, rows, np.concatenate(group))
    rows = replace(
        rows,
        label_count=len(state.labels.names),
        year=np.concatenate(year),
        isolation=cases.isolation,
    )
    return rows.take(cases.live & (cases.scope == 0) & (cases.mass > 0)).merged()


def encode_again(store: Store, state: State, encoding: Encoding) -> None:
    for first, frame in _parts(store, state):
        coordinates = encoding.space.encode(state.schema.values(frame))
        store.put_coordinates(first, coordinates, encoding.years(frame))
