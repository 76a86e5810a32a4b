"""One revision of a case base, in memory and ready to judge. It never changes."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casewise.casebase.labels import Labels
from casewise.casebase.model import Model
from casewise.casebase.scopes import Scopes
from casewise.casebase.store import FACTS, Chunk, Store
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.engine import Cases, Engine, with_room
from casewise.retrieval.judge import Judge
from casewise.retrieval.lessons import Lessons
from casewise.retrieval.novelty import Gauge
from casewise.retrieval.search import Queries
from casewise.retrieval.tree import Tree
from casewise.similarity.equality import places
from casewise.similarity.schema import Schema
from casewise.tables.times import as_seconds
from casewise.weights.profiles import Weights

_LABEL_TYPES = {"integer": pl.Int64, "number": pl.Float64}


@dataclass(frozen=True)
class State:
    revision: int
    model: Model
    labels: Labels
    engine: Engine
    gauge: Gauge
    lessons: Lessons
    scopes: Scopes
    valid_until: float
    """When the next taught case expires."""

    @property
    def schema(self) -> Schema:
        return self.model.layout.schema

    @property
    def next_id(self) -> int:
        return len(self.engine.cases.label)

    @property
    def can_alert(self) -> bool:
        return any(self.labels.normal) or bool(self.model.rules) or not self.next_id

    def require_cases(self) -> None:
        if not self.next_id:
            raise CasewiseError(
                "This case base has rules but no cases. Build one, with --baseline if there are "
                "no labels, and import the rules into that."
            )

    @cached_property
    def judge(self) -> Judge:
        tuning, count = self.model.tuning, len(self.labels.names)
        costs = tuning.costs
        if costs is not None and len(costs) < count:
            usual = costs.sum() / max(np.count_nonzero(costs), 1)
            costs, given = usual * (1 - np.eye(count)), costs
            costs[: len(given), : len(given)] = given
        vote, alarm = tuning.calibration.vote, tuning.calibration.alarm
        listing = np.array(self.schema.table_order)
        normal = self.labels.is_normal
        return Judge(self.engine, self.gauge, vote, normal, alarm, self.lessons, costs, listing)

    @cached_property
    def label_values(self) -> pl.Series:
        """[label], in the type that the label column had, if all of them still fit it."""
        kind, names = self.model.layout.label_type, pl.Series(self.labels.names, dtype=pl.String)
        if self.schema.label is None:
            return names.clear(len(names))
        if self.labels.unused:
            names = names.scatter(sorted(self.labels.unused), None)
        if kind == "truth" and set(names) <= {"true", "false", None}:
            return names == "true"
        typed = names.cast(_LABEL_TYPES.get(kind, pl.String), strict=False)
        return names if typed.null_count() > names.null_count() else typed

    def queries(self, frame: pl.DataFrame) -> Queries:
        """Encode a frame that the schema has conformed."""
        encoding = self.model.encoding
        coordinates = encoding.space.encode(self.schema.values(frame))
        known_as = (
            identities(frame) if self.model.layout.are_flows else np.zeros(frame.height, np.uint64)
        )
        return Queries(coordinates, self.scopes.holding(frame), encoding.years(frame), known_as)

    def taught(self, revision: int, labels: Labels, chunks: Sequence[Chunk]) -> "State":
        """The state after more teaching. Only the newest state may be taught."""
        scopes = self.scopes.plus(scope for chunk in chunks for scope in chunk.scopes or ())
        facts = np.concatenate([chunk.facts for chunk in chunks])
        profile = self.model.tuning.weights.label_profiles(facts["label"])
        coordinates = np.concatenate([chunk.coordinates for chunk in chunks])
        years = np.concatenate([chunk.years for chunk in chunks])
        more = Cases.of(coordinates, facts["label"], facts["weight"], profile, years)
        more.scope[:] = [scopes.numbers[scope] for chunk in chunks for scope in chunk.scopes or ()]
        ids = np.arange(self.next_id, self.next_id + len(facts))
        return replace(
            self,
            revision=revision,
            labels=replace(labels, unused=self.labels.unused - set(facts["label"].tolist())),
            engine=self.engine.extended(more),
            lessons=self.lessons.plus(ids, coordinates, facts["identity"]),
            scopes=scopes,
            valid_until=min(self.valid_until, *(chunk.expires or np.inf for chunk in chunks)),
        )


def identities(flows: pl.DataFrame) -> Array:
    """A hash of what makes each flow itself. Its context plays no part."""
    numbers = ["src_port", "dst_port", "src_bytes", "dst_bytes", "src_packets", "dst_packets"]
    columns = [
        as_seconds(flows["ts"]).round(3),
        *(flows[name].cast(pl.Float64, strict=False) for name in numbers),
    ]
    return places(np.array([column.to_numpy() for column in columns]))


def read_model(store: Store) -> Model:
    editions = store.current_editions()
    names = [name for name in ("layout", "encoding", "tuning", "active rules") if name in editions]
    return Model(*(store.document(name, editions[name]) for name in names))


def load(store: Store, model: Model | None = None, regrow: bool = False) -> State:
    """The newest state. With `regrow`, the stored tree is not used."""
    return assemble(
        store.changes()[-1].id,
        model or read_model(store),
        store.labels(),
        store.chunks(),
        store.next_id(),
        set(store.undone()),
        None if regrow else store.tree(),
    )


def assemble(
    revision: int,
    model: Model,
    labels: Labels,
    chunks: Iterable[Chunk],
    count: int,
    undone: set[int],
    tree: Tree | None,
) -> State:
    space, weights = model.encoding.space, model.tuning.weights
    coordinates = with_room((count, len(space.scales)), np.dtype(np.float32))
    facts, years, live = np.empty(count, FACTS), np.empty(count), np.ones(count, np.bool_)
    taught: dict[int, str] = {}
    now, valid_until = time.time(), np.inf
    for chunk in chunks:
        run = slice(chunk.first, chunk.first + len(chunk.facts))
        coordinates[run], facts[run], years[run] = chunk.coordinates, chunk.facts, chunk.years
        if chunk.change in undone or (chunk.expires or np.inf) <= now:
            live[run] = False
        elif chunk.scopes is not None:
            taught.update(enumerate(chunk.scopes, chunk.first))
            valid_until = min(valid_until, chunk.expires or np.inf)

    profiles, profile_of = weights.laid_out(facts["label"], np.arange(count))
    cases = Cases.of(coordinates, facts["label"], _masses(facts, live, weights), profile_of, years)
    scopes, ids = Scopes().plus(taught.values()), np.fromiter(taught, np.int64)
    cases.scope[ids] = [scopes.numbers[scope] for scope in taught.values()]
    cases.isolation[:] = facts["isolation"]
    engine = Engine.of(space.measures, cases._replace(live=live), profiles, tree)
    engine = replace(engine, label_count=len(labels.names), rates=weights.rates)
    in_use = np.bincount(facts["label"][live], minlength=len(labels.names))
    labels = replace(labels, unused=frozenset(np.flatnonzero(in_use == 0).tolist()))
    lessons = Lessons().plus(ids, coordinates[ids], facts["identity"][ids])
    gauge = Gauge.of(space, profiles[0])
    return State(revision, model, labels, engine, gauge, lessons, scopes, valid_until)


def _masses(facts: Array, live: Array, weights: Weights) -> Array:
    """The first of equal cases votes for them all, save those that have weights of their own."""
    ids = np.arange(len(facts))
    joining = live.copy()
    # What was learned for the first of them was learned for them all.
    joining[[c for c in weights.own if c in weights.manual.by_case or facts["twin"][c] != c]] = (
        False
    )
    leader = np.full(len(facts), len(facts))
    np.minimum.at(leader, facts["twin"][joining], ids[joining])
    voter = np.where(joining, leader[facts["twin"]], ids)
    return np.bincount(voter, facts["weight"] * live, len(facts))


def caught_up(state: State | None, store: Store) -> State:
    """The newest state, with no more loading than the changes since `state` need."""
    if state is None or time.time() >= state.valid_until:
        return load(store)
    changes = store.changes(state.revision)
    if not changes:
        return state
    if any(change.kind != "teach" for change in changes):
        return load(store)
    if store.tree_change() > state.revision:
        return load(store, state.model)
    later = state.taught(changes[-1].id, store.labels(), list(store.chunks(state.next_id)))
    return later if time.time() < later.valid_until else load(store, state.model)
