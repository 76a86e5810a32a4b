"""The stored cases as rows again, and as examples to learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from casewise.casebase import sampling
from casewise.casebase.model import Encoding
from casewise.casebase.state import State
from casewise.casebase.store import Chunk, Store
from casewise.casebase.understanding import groups, split
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.tables.frames import beside, stack, with_exactly
from casewise.weights.examples import Examples


def whole(store: Store, state: State, first: int) -> pl.DataFrame:
    """A chunk with all the base's columns. A taught record may have lacked some."""
    return with_exactly(store.rows(first), state.schema.columns)


def homes(store: Store, ids: Array) -> Iterator[tuple[int, Array]]:
    """The chunks that hold some rising ids: each one's first id, and those that it holds."""
    while len(ids):
        home = store.home(ids[0])
        here, ids = np.split(ids, [np.searchsorted(ids, home.stop)])
        yield home.start, here


def by_id(store: Store, state: State, ids: Array) -> pl.DataFrame:
    """The rows of some cases, in the order asked for."""
    rising, back = np.unique(ids, return_inverse=True)
    parts = [_some(whole(store, state, first), at - first) for first, at in homes(store, rising)]
    return stack(parts)[back] if parts else whole(store, state, 0).clear()


def _some(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return frame.slice(int(rows[0]), 1) if len(rows) == 1 else frame[rows]


def with_ids(state: State, ids: Array, frame: pl.DataFrame, *more: pl.Series) -> pl.DataFrame:
    """Put `case_id` before the rows of cases and, if labels were mapped, `family` after them."""
    after = list(more)
    if state.model.layout.families.rules:
        after.insert(0, state.label_values.gather(state.engine.cases.label[ids]).alias("family"))
    return beside([pl.Series("case_id", ids, pl.Int64)], frame, after, "original_")


def parts(store: Store, state: State) -> Iterator[tuple[int, pl.DataFrame]]:
    """All the chunks, with the cases that are not in use."""
    first = 0
    while first < state.next_id:
        yield first, (frame := whole(store, state, first))
        first += frame.height


def column(store: Store, state: State, name: str) -> pl.Series:
    """One column of every case. It is remembered until stored cases change."""
    token, known = store.columns.get(name, (None, pl.DataFrame()))
    if token != state.snapshot or known.height > state.next_id:
        known = pl.DataFrame()
    if known.height < state.next_id:
        more, first = [], known.height
        while first < state.next_id:
            more.append(store.column(first, name))
            first += more[-1].height
        known = stack([known, *more] if known.height else more).rechunk()
        store.columns[name] = state.snapshot, known
    return known.to_series()


def examples(
    store: Store, state: State, encoding: Encoding | None = None, *, every: bool = False
) -> Examples:
    """The cases in use that apply everywhere. What holds in one scope must not shape the rest.

    Of a large base they are a sample, unless `every` one is needed.
    """
    state.require_cases()
    layout, cases = state.model.layout, state.engine.cases
    ids = np.flatnonzero(cases.live & (cases.scope == 0) & (cases.mass > 0))
    if not len(ids):
        raise CasewiseError("Every case in use has a scope, so there is nothing to learn from.")
    if len(ids) > sampling.LARGE and not every:
        ids = ids[sampling.drawn(cases.label[ids])]
    encoding = encoding or state.model.encoding
    values, group, year = np.empty((len(state.schema.names), len(ids))), *np.empty((2, len(ids)))
    start = 0
    for first, here in homes(store, ids):
        frame, run = whole(store, state, first), slice(start, start := start + len(here))
        frame = frame if len(here) == frame.height else frame[here - first]
        values[:, run], group[run] = state.schema.values(frame), groups(layout, frame)
        year[run] = encoding.years(frame)
    rows = Examples.of_rows(state.schema.features, values, cases.label[ids], cases.mass[ids])
    rows = replace(rows, label_count=len(state.labels.names), case=ids, year=year)
    return replace(split(layout, rows, group), isolation=cases.isolation[ids]).merged()


def encode_again(store: Store, state: State, encoding: Encoding) -> None:
    for first, frame in parts(store, state):
        coordinates = encoding.space.encode(state.schema.values(frame))
        store.put_coordinates(first, coordinates, encoding.years(frame))
    store.renew()


def coalesce(store: Store, state: State) -> None:
    """Join runs of small chunks, such as corrections leave, where no column changes its type."""
    runs: list[tuple[int, list[pl.DataFrame]]] = []
    types, stop, cases = dict[str, pl.DataType](), -1, state.engine.cases
    for ids in store.small_chunks():
        frame = store.rows(ids.start)
        own = {
            name: kind
            for name, kind in zip(frame.columns, frame.dtypes, strict=True)
            if kind != pl.Null
        }
        if stop != ids.start or any(types.get(name, kind) != kind for name, kind in own.items()):
            runs.append((ids.start, []))
            types = {}
        runs[-1][1].append(frame)
        types, stop = types | own, ids.stop
    for first, frames in (run for run in runs if len(run[1]) > 1):
        at = slice(first, first + (frame := stack(frames)).height)
        store.put_cases(Chunk(first, state.facts[at], cases.coordinates[at], cases.year[at]), frame)
