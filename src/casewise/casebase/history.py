"""The log of changes, and undoing one."""

import polars as pl

from casewise.casebase import rows
from casewise.casebase.state import State, load, read_model
from casewise.casebase.store import Change, Store
from casewise.errors import CasewiseError


def log(store: Store) -> pl.DataFrame:
    undone = store.undone()
    schema = {"change": pl.Int64, "time": pl.String, "who": pl.String, "kind": pl.String}
    schema |= {"summary": pl.String, "note": pl.String, "undone_by": pl.Int64}
    entries = [(*change[:-1], undone.get(change.id)) for change in store.changes()]
    frame = pl.DataFrame(entries, schema, orient="row")
    return frame.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"))


def undo(
    store: Store, state: State, number: int | None, note: str | None, who: str | None
) -> tuple[Change, State]:
    """Append the inverse of a change: by default, of the newest one that is not itself an undo."""
    changes, undone = {change.id: change for change in store.changes()}, store.undone()
    if number is None:
        open_ones = [c.id for c in changes.values() if c.id not in undone and c.undoes is None]
        number = open_ones[-1]
    if number not in changes:
        raise CasewiseError(f"There is no change {number}. The log runs from 1 to {len(changes)}.")
    if changes[number].kind == "build":
        raise CasewiseError("There is nothing to undo but the build itself.")
    if number in undone:
        raise CasewiseError(f"Change {number} was undone already, by change {undone[number]}.")
    origin = changes[number]
    while origin.undoes is not None:
        origin = changes[origin.undoes]
    if later := _conflict(store, state, origin.id, undone):
        raise CasewiseError(
            f"Change {number} cannot be undone, as change {later} came after it and builds on the "
            f"same things ({changes[later].summary}). Undo change {later} first."
        )

    encoding = store.current_editions()["encoding"]
    verb = "Redid" if origin.id in undone else "Undid"
    change = store.log("undo", f"{verb} change {origin.id}: {origin.summary}", note, who, number)
    model, moved = read_model(store), store.current_editions()["encoding"] != encoding
    if moved:
        rows.encode_again(store, state, model.encoding)
    after = load(store, model, regrow=moved)
    if moved:
        store.put_tree(change, after.engine.tiers[0].tree)
    return store.changes(change - 1)[0], after


def _conflict(store: Store, state: State, origin: int, undone: dict[int, int]) -> int | None:
    """A change in effect that rewrote what `origin` wrote, or gave one of its cases weights."""
    editions = store.editions()
    written = {name for name, change in editions if change == origin}
    if origin in undone:
        # A redo also needs the ground it stood on: what was in effect then must not be undone.
        for name, change in editions:
            if name in written and change < origin and undone.get(change, 0) > origin:
                return undone[change]
    later = [(n, change) for n, change in editions if change > origin and change not in undone]
    if rewrites := [change for name, change in later if name in written]:
        return rewrites[-1]
    own = set(state.model.tuning.weights.manual.by_case) & set(store.added_by(origin))
    for change in [change for name, change in later if name == "tuning"] if own else ():
        if own & set(store.document("tuning", change).weights.manual.by_case):
            return change
    return None
