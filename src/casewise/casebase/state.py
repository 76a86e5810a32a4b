"""One revision of a case base, in memory and ready to judge. It never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casewise.casebase.labels import Labels
from casewise.casebase.model import Model
from casewise.casebase.scopes import Scopes
from casewise.casebase.store import Addition, Chunk
from casewise.compiling import Array
from casewise.errors import CasewiseError, whole
from casewise.retrieval.engine import Engine
from casewise.retrieval.judge import Findings, Judge
from casewise.retrieval.lessons import Lessons
from casewise.retrieval.novelty import Gauge
from casewise.retrieval.search import Queries
from casewise.retrieval.tiers import Cases, appended
from casewise.similarity.deltas import NewWords
from casewise.similarity.equality import fingerprints, places
from casewise.similarity.schema import Schema
from casewise.tables.times import as_seconds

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
    facts: Array
    """[case], as they are stored."""
    weight: Array
    """[case]: the rows that it stands for, or 0 if it is not in use."""
    snapshot: str | None
    """The store's token for these cases and this tree. None if the tree is not stored."""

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
        idle = next((n for n in range(count) if count - 1 - n not in self.labels.unused), 0)
        return Judge(
            self.engine, self.gauge, vote, normal, alarm, self.lessons, costs, listing, idle
        )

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
        scopes, years = self.scopes.holding(frame), encoding.years(frame)
        return Queries(coordinates, scopes, years, known_as, self.schema.new_words(frame))

    def findings(self, frame: pl.DataFrame) -> Findings:
        return (
            self.judge.findings(self.queries(frame))
            if self.next_id
            else Findings.none(frame.height)
        )

    def require_ids(self, ids: Sequence[int] | Array, in_use: bool = False) -> Array:
        self.require_cases()
        for case in ids:
            if not 0 <= whole(case, "A case's id") < self.next_id:
                raise CasewiseError(
                    f"There is no case {case}. Ids run from 0 to {self.next_id - 1}."
                )
        wanted = np.asarray(ids, np.int64)
        for case in wanted[self.facts["weight"][wanted] == 0][:1]:
            raise CasewiseError(f"Case {case} was purged.")
        for case in wanted[in_use & ~self.engine.cases.live[wanted]][:1]:
            raise CasewiseError(f"Case {case} is not in use: it was retired, undone, or expired.")
        return wanted

    def extended(
        self, labels: Labels, chunk: Chunk, additions: Sequence[Addition], words: NewWords
    ) -> "State":
        """The state with more cases. Only the newest state may be extended."""
        taught = taught_by(additions)
        scopes, facts = self.scopes.plus(taught.values()), chunk.facts
        profile = self.model.tuning.weights.label_profiles(facts["label"])
        more = Cases.of(chunk.coordinates, facts["label"], facts["weight"], profile, chunk.years)
        at = np.fromiter(taught, np.int64) - chunk.first
        more.scope[at] = [scopes.numbers[scope] for scope in taught.values()]
        model = self.model.plus(words) if words else self.model
        return replace(
            self,
            revision=additions[-1].change,
            model=model,
            labels=replace(labels, unused=self.labels.unused - set(facts["label"].tolist())),
            engine=replace(self.engine.extended(more), measures=model.encoding.space.measures),
            lessons=self.lessons.plus(chunk.ids[at], chunk.coordinates[at], facts["identity"][at]),
            scopes=scopes,
            valid_until=min(self.valid_until, *(each.expires or np.inf for each in additions)),
            facts=appended(self.facts, facts),
            weight=appended(self.weight, facts["weight"]),
        )


def taught_by(additions: Sequence[Addition]) -> dict[int, str]:
    """The scope of each taught case."""
    return {
        case: scope
        for each in additions
        for case, scope in enumerate(each.scopes or (), each.first)
    }


def identities(flows: pl.DataFrame) -> Array:
    """A hash of what makes each flow itself. Its context plays no part.

    Nor does its source, as it is for a lesson's scope to say which sources it applies to.
    """
    numbers = ["src_port", "dst_port", "src_bytes", "dst_bytes", "src_packets", "dst_packets"]
    columns = [
        as_seconds(flows["ts"]).round(3),
        *(flows[name].cast(pl.Float64, strict=False) for name in numbers),
    ]
    # Polars' own hashes may change between its versions, and these are stored.
    target = flows["dst_ip"].cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
    letters = target.cast(pl.Binary).to_numpy().astype("S48").view(np.uint64).reshape(-1, 6)
    numeric = places(np.array([column.to_numpy() for column in columns]))
    return fingerprints(np.column_stack([numeric, letters]))
