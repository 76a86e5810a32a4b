"""Erasing cases for good, with whatever else in the file tells of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from casewise.casebase import image, retention, rows
from casewise.casebase.loading import load, settled
from casewise.casebase.scopes import EVERYWHERE
from casewise.casebase.state import State
from casewise.casebase.store import Chunk, Store
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.similarity.features import CATEGORY
from casewise.similarity.lexicon import ERASED
from casewise.similarity.schema import Schema


def purge(
    store: Store,
    state: State,
    cases: Sequence[int],
    retired: bool,
    note: str | None,
    who: str | None,
) -> State:
    ids = np.unique(state.require_ids(cases))
    if retired:
        ids = np.union1d(
            ids, np.flatnonzero(~state.engine.cases.live & (state.facts["weight"] > 0))
        )
        if not len(ids):
            raise CasewiseError("Every case is in use, so there is nothing to purge.")
    retention.require_others(state, ids)
    image.discard(store)
    is_gone = np.zeros(state.next_id, np.bool_)
    is_gone[ids] = True
    for first, here in list(rows.homes(store, ids)):
        chunk, frame = store.chunk(first), store.rows(first)
        facts, coordinates, years = chunk.facts.copy(), chunk.coordinates.copy(), chunk.years.copy()
        at = here - first
        facts["weight"][at], facts["identity"][at], coordinates[at], years[at] = 0, 0, 0, np.nan
        # Gathering copies the rest, where a mask would leave the bytes under it.
        others = pl.Series(np.arange(frame.height)).scatter(at, None)
        blanked = pl.from_arrow(frame.to_arrow().take(others.to_arrow()))
        assert isinstance(blanked, pl.DataFrame)
        store.put_cases(Chunk(first, facts, coordinates, years), blanked)

    edits = store.edits()
    erased = [change for change, case in edits.items() if is_gone[case]]
    kept = [store.edit(change)[1] for change, case in edits.items() if not is_gone[case]]
    layout = replace(state.model.layout, schema=_without_strays(store, state, kept))
    store.put_document(store.current_editions()["layout"], "layout", layout)
    store.forget(erased, _summaries(store, is_gone, erased))
    store.log("purge", f"Purged {retention.named(ids)}", note, who)
    return settled(store, load(store, regrow=True))


def _without_strays(store: Store, state: State, edited: list[pl.DataFrame]) -> Schema:
    """The schema without the categories and words that no stored row has."""
    features = list(state.schema.features)
    had = {j: np.zeros(len(f.categories) + 1) for j, f in enumerate(features) if f.kind == CATEGORY}
    frames = (frame for _, frame in rows.parts(store, state))
    for frame in (frame for some in (frames, edited) for frame in some if had):
        for j, seen in had.items():
            codes = features[j].values(frame[features[j].name])
            seen[np.minimum(codes, len(seen) - 1).astype(np.int64)] = 1
    for j, seen in had.items():
        keys = enumerate(features[j].categories)
        left = tuple(key if seen[code] or not key else f"{ERASED}{code}" for code, key in keys)
        features[j] = replace(features[j], categories=left)
    return replace(state.schema, features=tuple(features))


def _summaries(store: Store, is_gone: Array, edits: list[int]) -> dict[int, str]:
    """Erase the cases' scopes, and give plain lines for the changes that may speak of them."""
    summaries = dict.fromkeys(edits, "Edited a case that was since purged")
    for addition in store.additions():
        if addition.change > 1 and is_gone[addition.run].any():
            summaries[addition.change] = "Added cases, of which some were since purged"
        if addition.scopes is not None and is_gone[addition.run].any():
            pairs = zip(addition.scopes, is_gone[addition.run], strict=True)
            scopes = [EVERYWHERE if gone else scope for scope, gone in pairs]
            store.put_addition(addition._replace(scopes=scopes))
    for change in store.changes():
        if change.undoes in summaries:
            summaries[change.id] = f"Undid change {change.undoes}"
    return summaries
