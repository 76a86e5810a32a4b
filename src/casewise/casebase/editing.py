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
from casewise.tables.frames import as_column, stack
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
    try:
        cells = [as_column(name, [cell]) for name, cell in zip(names, values.values(), strict=True)]
        row = row.with_columns(like(cell, row.schema[cell.name]) for cell in cells)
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
    first, encoding = store.home(case).start, state.model.encoding
    chunk, frame, at = store.chunk(first), rows.whole(store, state, first), case - first
    store.put_edit(change, case, chunk.facts[[at]], frame[at])
    frame = stack([frame[:at], row, frame[at + 1 :]])
    facts = np.concatenate([chunk.facts[:at], facts, chunk.facts[at + 1 :]])
    coordinates = encoding.space.encode(state.schema.values(frame))
    store.put_cases(Chunk(first, facts, coordinates, encoding.years(frame)), frame)
