"""The log of changes, and undoing one."""

import polars as pl

from casewise.casebase import editing, retention, rows
from casewise.casebase.loading import load, read_model, settled
from casewise.casebase.state import State
from casewise.casebase.store import Change, Store
from casewise.errors import CasewiseError


def log(store: Store, after: int) -> pl.DataFrame:
    undone = store.undone()
    schema = {"change": pl.Int64, "time": pl.String, "who": pl.String, "kind": pl.String}
    schema |= {"summary": pl.String, "note": pl.String, "undone_by": pl.Int64}
    entries = [(*change[:-1], undone.get(change.id)) for change in store.changes(after)]
    frame = pl.DataFrame(entries, schema, orient="row")
    return frame.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC"))


def undo(
    store: Store, state: State, number: int | None, note: str | None, who: str | None
) -> tuple[Change, State]:
    """Append the inverse of a change: by default, of the newest one that is not itself an undo."""
    undone, newest = store.undone(), store.revision()
    if number is None:
        backwards = filter(None, map(store.change, range(newest, 0, -1)))
        number = next(c.id for c in backwards if c.id not in undone and c.undoes is None)
    if (origin := store.change(number)) is None:
        raise CasewiseError(f"There is no change {number}. The log runs from 1 to {newest}.")
    if origin.kind == "build":
        raise CasewiseError("There is nothing to undo but the build itself.")
    if origin.kind == "purge":
        raise CasewiseError(f"Change {number} is a purge, which is for good. Name another change.")
    if number in undone:
        raise CasewiseError(f"Change {number} was undone already, by change {undone[number]}.")
    while earlier := store.change(origin.undoes or 0):
        origin = earlier
    if later := store.change(_conflict(store, state, origin.id, undone) or 0):
        raise CasewiseError(
            f"Change {number} cannot be undone, as change {later.id} came after it and builds on "
            f"the same things ({later.summary}). Undo change {later.id} first."
        )

    if origin.id not in undone:
        _require_unpurged(store, state, origin.id)

    encoding = store.current_editions()["encoding"]
    verb = "Redid" if origin.id in undone else "Undid"
    change = store.log("undo", f"{verb} change {origin.id}: {origin.summary}", note, who, number)
    model, moved = read_model(store), store.current_editions()["encoding"] != encoding
    if moved:
        rows.encode_again(store, state, model.encoding)
    if origin.kind == "edit":
        editing.swap(store, state, origin.id)
    after = load(store, state, model, regrow=moved)
    if not after.engine.cases.live.any() and after.next_id:
        raise CasewiseError("That would leave no case in use.")
    return store.changes(change - 1)[0], settled(store, retention.enforced(store, after))


def _require_unpurged(store: Store, state: State, origin: int) -> None:
    for change, entries in store.retirements(origin - 1):
        is_purged = state.facts["weight"][entries["id"]] == 0
        if change == origin and is_purged.any() and not store.added_by(origin):
            raise CasewiseError(f"Cases that change {origin} retired were purged, so it must stay.")
        return


def _conflict(store: Store, state: State, origin: int, undone: dict[int, int]) -> int | None:
    """A change in effect that rewrote what `origin` wrote, or gave one of its cases weights."""
    edits = [(f"case {case}", change) for change, case in store.edits().items()]
    editions = store.editions() + edits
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
