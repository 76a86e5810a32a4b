"""The cases in use, for export."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from casewise.casebase import rows, scopes
from casewise.casebase.keeper import Keeper
from casewise.casebase.state import taught_by
from casewise.casebase.store import Store
from casewise.compiling import Array
from casewise.errors import CasewiseError


def in_use(keeper: Keeper, history: bool) -> Iterator[pl.DataFrame]:
    """All the cases in use, a chunk at a time. No lock is held between chunks."""
    store, start = keeper.store, 0
    with keeper.reading() as state:
        state.require_cases()
        openings = store.database.openings
        notes = {change.id: change.note for change in store.changes()} if history else {}
    while start < state.next_id:
        with keeper.reading():
            if store.database.openings != openings:
                raise CasewiseError(f"{store.database.name} was replaced while it was being read.")
            home = store.home(start)
            ids = np.arange(start, min(home.stop, state.next_id))
            frame = rows.whole(store, state, home.start).slice(start - home.start, len(ids))
            more = _history(store, ids, notes) if history else []
        yield rows.with_ids(state, ids, frame, *more).filter(state.engine.cases.live[ids])
        start += len(ids)


def _history(store: Store, ids: Array, notes: dict[int, str | None]) -> list[pl.Series]:
    additions = store.additions(ids[0], ids[-1] + 1)
    of = np.searchsorted([each.first for each in additions], ids, "right") - 1
    taught = taught_by(additions)
    expiries = pl.Series([each.expires for each in additions], dtype=pl.Float64) * 1e6
    where = [scopes.shown(taught[case]) if case in taught else None for case in ids.tolist()]
    return [
        pl.Series("change", [each.change for each in additions]).gather(of),
        pl.Series("note", [notes[each.change] for each in additions], pl.String).gather(of),
        pl.Series("scope", where, pl.String),
        expiries.cast(pl.Int64).cast(pl.Datetime("us")).gather(of).alias("expires"),
    ]
