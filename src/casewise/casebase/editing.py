"""Changing a case's values. It keeps its id, and the log keeps what it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase import rows
from casewise.casebase.loading import load, settled
from casewise.casebase.state import State
from casewise.casebase.store import Chunk, Store
from casewise.casebase.teaching import Lesson
from casewise.casebase.understanding import groups
from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, listed
from casewise.similarity.roles import find_columns
from casewise.tables.frames import as_column
from casewise.tables.values import like


def edit(
    store: Store,
    state: State,
    case: int,
    values: Mapping[str, Any],
    note: str | None,
    who: str | None,
) -> State:
    if not values:
        raise CasewiseError("Give at least one new value.")
    row = rows.by_id(store, state, state.require_ids([case], in_use=True))
    names = find_columns(values, state.schema.columns)
    if len(set(names)) < len(names):
        raise CasewiseError(f"A column is named twice among {listed(values)}.")
    try:
        cells = [as_column(name, [cell]) for name, cell in zip(names, values.values(), strict=True)]
        types = row.schema
        # A label may be any text, even among numbers.
        row = row.with_columns(
            c if c.name == state.schema.label else like(c, types.get(c.name, pl.Null()))
            for c in cells
        )
        new = Lesson.of(state, row)
        if state.model.layout.time_by or state.model.layout.are_flows:
            groups(state.model.layout, row)
    except RowError as error:
        raise CasewiseError(error.problem) from None
    change = store.log("edit", f"Edited {listed(names, 4)} of case {case}", note, who)
    facts = state.facts[[case]]
    facts["label"], facts["twin"] = new.chunk.facts["label"], -1
    store.put_labels(new.labels, len(state.labels.names))
    store.put_words(new.words)
    state = replace(state, model=state.model.plus(new.words))
    _exchange(store, state, change, int(case), facts, new.frame)
    return settled(store, load(store, model=state.model))


def swap(store: Store, state: State, change: int) -> None:
    """Undo or redo an edit."""
    if (case := store.edits().get(change)) is None:
        raise CasewiseError(f"The case that change {change} edited was purged.")
    _exchange(store, state, change, case, *store.edit(change))


def _exchange(
    store: Store, state: State, change: int, case: int, facts: Array, row: pl.DataFrame
) -> None:
    """The case becomes a chunk of its own, so that its types never touch its neighbours'."""
    first, encoding = store.home(case).start, state.model.encoding
    chunk, frame, at = store.chunk(first), rows.whole(store, state, first), case - first
    store.put_edit(change, case, chunk.facts[[at]], frame[at])
    for run in (slice(0, at), slice(at + 1, frame.height)):
        if run.stop > run.start:
            part = Chunk(
                first + run.start, chunk.facts[run], chunk.coordinates[run], chunk.years[run]
            )
            store.put_cases(part, frame[np.arange(run.start, run.stop)])
    coordinates = encoding.space.encode(state.schema.values(row))
    store.put_cases(Chunk(case, facts, coordinates, encoding.years(row)), row)
    store.renew()
