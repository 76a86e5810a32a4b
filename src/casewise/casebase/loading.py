"""From the store to a state, with no more reading than the changes since the last one need."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from casewise.casebase import rows
from casewise.casebase.labels import Labels
from casewise.casebase.model import Model
from casewise.casebase.scopes import Scopes
from casewise.casebase.state import State, taught_by
from casewise.casebase.store import FACTS, Addition, Chunk, Store
from casewise.compiling import Array
from casewise.retrieval.engine import Engine
from casewise.retrieval.index import Boxes
from casewise.retrieval.lessons import Lessons
from casewise.retrieval.novelty import Gauge
from casewise.retrieval.tiers import Cases, appended, with_room
from casewise.retrieval.tree import Tree
from casewise.weights.profiles import Weights

_LEAST_MERGED = 2048
_DOCUMENTS = {"layout": "layout", "encoding": "encoding", "tuning": "tuning"}
_DOCUMENTS |= {"active rules": "rules", "most cases": "most_cases"}


def read_model(store: Store) -> Model:
    editions = store.current_editions()
    parts = {to: store.document(n, editions[n]) for n, to in _DOCUMENTS.items() if n in editions}
    return Model(**parts).plus(store.words())


def load(
    store: Store, old: State | None = None, model: Model | None = None, regrow: bool = False
) -> State:
    """The newest state. What still holds of an `old` one is used again."""
    model, token, undone = model or read_model(store), store.snapshot(), store.undone()
    if old is not None and old.snapshot == token:
        cases, tier = old.engine.cases, old.engine.tiers[0]
        new = _read(store, model, old.next_id)
        parts = zip((old.facts, cases.coordinates, cases.year), _columns(new), strict=True)
        stock = Chunk(0, *(appended(own, more) if len(more) else own for own, more in parts))
        tree, boxes = tier.tree, tier.boxes
    else:
        stock, tree, boxes = _read(store, model, 0), store.tree(), None
    weight, additions = standing(store, stock.facts, undone)
    index = None if regrow else (tree, boxes)
    state = assemble(store.revision(), model, store.labels(), stock, weight, additions, index)
    return replace(state, snapshot=token if state.engine.tiers[0].tree is tree else None)


def _columns(chunk: Chunk) -> tuple[Array, Array, Array]:
    return chunk.facts, chunk.coordinates, chunk.years


def _read(store: Store, model: Model, first: int) -> Chunk:
    count, width = store.next_id() - first, len(model.encoding.space.scales)
    coordinates = with_room((count, width), np.dtype(np.float32))
    facts, years = np.empty(count, FACTS), np.empty(count)
    for chunk in store.chunks(first):
        run = slice(chunk.first - first, chunk.first - first + len(chunk.facts))
        facts[run], coordinates[run], years[run] = _columns(chunk)
    return Chunk(first, facts, coordinates, years)


def standing(store: Store, facts: Array, undone: Iterable[int]) -> tuple[Array, list[Addition]]:
    """The rows that each case stands for, or 0 if it is not in use; and the additions in effect."""
    weight, undone, now, additions = facts["weight"].copy(), set(undone), time.time(), []
    for addition in store.additions():
        if addition.change in undone or (addition.expires or np.inf) <= now:
            weight[addition.run] = 0
        else:
            additions.append(addition)
    for change, entries in store.retirements():
        if change not in undone:
            weight[entries["id"]] = entries["weight"] * (weight[entries["id"]] > 0)
    return weight, additions


def assemble(
    revision: int,
    model: Model,
    labels: Labels,
    stock: Chunk,
    weight: Array | None = None,
    additions: Sequence[Addition] = (),
    index: tuple[Tree, Boxes | None] | None = None,
) -> State:
    space, weights, facts = model.encoding.space, model.tuning.weights, stock.facts
    weight = facts["weight"].copy() if weight is None else weight
    live, label = weight > 0, facts["label"].copy()
    profiles, profile_of = weights.laid_out(label, stock.ids)
    mass = _masses(facts["twin"], weight, weights)
    cases = Cases.of(stock.coordinates, label, mass, profile_of, stock.years)._replace(live=live)
    lessons, scopes = lessons_of(cases, facts, additions)
    cases.isolation[:] = facts["isolation"]
    engine = Engine.of(space.measures, cases, profiles, *index or ())
    in_use = np.bincount(label[live], minlength=len(labels.names))
    return State(
        revision,
        model,
        replace(labels, unused=frozenset(np.flatnonzero(in_use == 0).tolist())),
        replace(engine, label_count=len(labels.names), rates=weights.rates),
        Gauge.of(space, profiles[0]),
        lessons,
        scopes,
        min((each.expires for each in additions if each.expires), default=np.inf),
        facts,
        weight,
        None,
    )


def lessons_of(cases: Cases, facts: Array, additions: Sequence[Addition]) -> tuple[Lessons, Scopes]:
    """This also fills in the cases' `scope`."""
    taught = {case: scope for case, scope in taught_by(additions).items() if cases.live[case]}
    scopes, ids = Scopes().plus(taught.values()), np.fromiter(taught, np.int64)
    cases.scope[ids] = [scopes.numbers[scope] for scope in taught.values()]
    return Lessons().plus(ids, cases.coordinates[ids], facts["identity"][ids]), scopes


def _masses(twin: Array, weight: Array, weights: Weights) -> Array:
    """The first of equal cases votes for them all, save those that have weights of their own."""
    mass = weight.astype(np.float64)
    joining = (weight > 0) & (twin >= 0)
    # What was learned for the first of them was learned for them all.
    joining[[c for c in weights.own if c in weights.manual.by_case or twin[c] != c]] = False
    later = np.flatnonzero(joining & (twin != np.arange(len(twin), dtype=twin.dtype)))
    firsts, earliest, group = np.unique(twin[later], return_index=True, return_inverse=True)
    voter = np.where(joining[firsts], firsts, later[earliest])[group]
    mass[later] = 0
    np.add.at(mass, voter, weight[later].astype(np.float64))
    return mass


def caught_up(state: State, store: Store) -> State:
    if time.time() >= state.valid_until:
        return load(store, state)
    if not (changes := store.changes(state.revision)):
        return state
    only_added = all(change.kind in ("teach", "add") for change in changes)
    if (
        not only_added
        or store.snapshot() != state.snapshot
        or any(store.retirements(state.revision))
    ):
        return load(store, state)
    chunk, words = _read(store, state.model, state.next_id), store.words(state.model.words)
    later = state.extended(store.labels(), chunk, store.additions(state.next_id), words)
    return later if time.time() < later.valid_until else load(store, later)


def settled(store: Store, state: State) -> State:
    """Within a change: grow the tree again if it has fallen behind, and store it if it is new."""
    engine, tree = state.engine, state.engine.tiers[0].tree
    if state.next_id - tree.size > max(_LEAST_MERGED, tree.size // 256):
        state = replace(state, engine=engine.merged(), snapshot=None)
    if state.snapshot is None:
        rows.coalesce(store, state)
        store.put_tree(state.engine.tiers[0].tree)
        return replace(state, snapshot=store.snapshot())
    return state
