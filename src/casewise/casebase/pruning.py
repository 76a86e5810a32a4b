"""Making a case base smaller. The cases that go are retired, so undo brings them back."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import retention, rows
from casewise.casebase.keeper import Keeper
from casewise.casebase.loading import load, settled
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.similarity import roles
from casewise.similarity.equality import fingerprints, twins
from casewise.weights import condensing
from casewise.weights.fitting import Fitted


@dataclass(frozen=True)
class Pruned:
    """What pruning did or, in a dry run, would do."""

    change: int | None
    """Its number in the log. None in a dry run, or if no case could go."""
    cases: int
    kept: int
    duplicates: int
    """Those merged into an equal case, which now votes for them."""
    before: float | None
    after: float | None
    """Accuracy on cases that were held out while the others were chosen."""
    suspects: pl.DataFrame
    """Cases whose neighbours agree on another label, the surest first. Nothing is done to them."""


def prune(
    keeper: Keeper, keep: float | None, dry_run: bool, note: str | None, who: str | None
) -> Pruned:
    if keep is not None and not 0 < keep <= 1:
        raise CasewiseError(f"--keep is a share above 0 and up to 1, such as 0.1, not {keep:g}.")
    store = keeper.store
    with keeper.reading() as state:
        examples, weight = rows.examples(store, state, every=True), state.weight
        is_protected = retention.protected(state)
        free = np.flatnonzero(state.engine.cases.live & ~is_protected)
        leader = np.arange(state.next_id)
        leader[free] = free[twins(_keys(store, state)[free], state.engine.cases.label[free])]
    tuning, normal, count = state.model.tuning, state.labels.is_normal, np.count_nonzero(weight)
    fitted = Fitted(state.model.encoding.space, tuning.weights, tuning.calibration)
    merged = np.bincount(leader, weight, state.next_id)
    duplicates = count - np.count_nonzero(merged)

    progress.report("Looking for mislabelled cases")
    doubted, verdict, confidence = condensing.suspects(examples, fitted)
    suspects = pl.DataFrame(
        {
            "case_id": examples.case[doubted],
            "label": state.label_values.gather(examples.label[doubted]),
            "verdict": state.label_values.gather(verdict),
            "confidence": confidence,
        }
    )
    before = after = None
    if keep != 1 and (keep or len(np.unique(examples.label)) > 1):
        spare = np.count_nonzero(is_protected & (state.engine.cases.scope > 0))
        goal = condensing.Goal(int(count), int(spare), is_protected[examples.case], keep)
        result = condensing.condense(examples, fitted, normal, goal)
        stays = is_protected.copy()
        stays[leader[examples.case[result.kept]]] = True
        merged *= stays | result.kept.all()
        before, after = result.before, result.after
        tuning = replace(tuning, calibration=result.calibration)
    kept = int(np.count_nonzero(merged))
    outcome = Pruned(None, int(count), kept, int(duplicates), before, after, suspects)
    if dry_run or kept == count:
        return outcome

    with keeper.writing() as states:
        if any(c.kind not in ("teach", "add") for c in store.changes(state.revision)):
            raise CasewiseError("Someone else changed the case base meanwhile. Try again.")
        change = store.log("prune", f"Pruned {count:,} cases to {kept:,}", note, who)
        store.put_retirement(change, ids := np.flatnonzero(merged != weight), merged[ids])
        store.put_document(change, "tuning", tuning)
        states.append(settled(store, load(store, states[0], regrow=True)))
    return replace(outcome, change=change)


def _keys(store: Store, state: State) -> Array:
    """[case]: what equal cases share. With no labels, the other columns may be their solutions."""
    schema = state.schema
    if schema.label is not None:
        return fingerprints(state.engine.cases.coordinates.view(np.uint32))
    names = [name for name in schema.columns if schema.aside.get(name) != roles.ID]
    texts = (
        frame.select(pl.struct(names).struct.json_encode()) for _, frame in rows.parts(store, state)
    )
    return np.concatenate([text.to_series().hash().to_numpy() for text in texts])
