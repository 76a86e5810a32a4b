"""Retiring cases: by id, or to keep a case base under its size cap."""

from collections.abc import Sequence

import numpy as np

from casewise.casebase.loading import load, settled
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.compiling import Array
from casewise.errors import CasewiseError, counted, whole

_ROOM = 0.01
"""The share of the cap that is freed beyond need, so that few changes have to retire any."""


def named(ids: Array) -> str:
    return f"case {ids[0]}" if len(ids) == 1 else counted(len(ids), "case")


def require_others(state: State, ids: Array) -> None:
    if not len(ids):
        raise CasewiseError("Name at least one case.")
    if state.engine.cases.live[ids].sum() == state.engine.cases.live.sum():
        raise CasewiseError("That would leave no case in use.")


def retire(
    store: Store, state: State, cases: Sequence[int], note: str | None, who: str | None
) -> State:
    ids = np.unique(state.require_ids(cases, in_use=True))
    require_others(state, ids)
    store.put_retirement(store.log("retire", f"Retired {named(ids)}", note, who), ids)
    return settled(store, load(store, state, state.model))


def cap(store: Store, state: State, most: int | None, note: str | None, who: str | None) -> State:
    most = None if most is None else whole(most, "A size cap", 1)
    summary = f"Capped the size at {counted(most, 'case')}" if most else "Lifted the size cap"
    store.put_document(store.log("cap", summary, note, who), "most cases", most)
    return settled(store, enforced(store, load(store, state)))


def protected(state: State) -> Array:
    """[case]: those that a person taught, or gave weights of their own."""
    mask = np.zeros(state.next_id, np.bool_)
    mask[state.lessons.ids] = mask[list(state.model.tuning.weights.manual.by_case)] = True
    return mask


def enforced(store: Store, state: State) -> State:
    """Past the cap, the newest change also retires the oldest cases of the commonest labels."""
    most, cases = state.model.most_cases, state.engine.cases
    if most is None or (excess := np.count_nonzero(cases.live) - most) <= 0:
        return state
    ids = np.flatnonzero(cases.live & ~protected(state))
    ids = ids[np.argsort(cases.label[ids], kind="stable")]
    newer = np.searchsorted(cases.label[ids], cases.label[ids], "right") - np.arange(len(ids)) - 1
    going = np.argsort(-newer, kind="stable")[: excess + int(most * _ROOM)]
    if not len(going := ids[going[newer[going] > 0]]):
        return state
    store.put_retirement(state.revision, going)
    after = load(store, state, state.model)
    tree = after.engine.tiers[0].tree
    is_sparse = 2 * after.engine.cases.live.sum() < tree.size - len(tree.absent)
    return load(store, after, state.model, regrow=True) if is_sparse else after
