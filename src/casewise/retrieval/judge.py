"""From a record's precedents to its verdict, its rival, its novelty and its reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from casewise.compiling import Array
from casewise.retrieval.engine import Engine, in_order
from casewise.retrieval.lessons import Lessons
from casewise.retrieval.novelty import Alarm, Gauge, differences, strangeness, suspicion
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.terms import largest
from casewise.retrieval.vote import Ballots, Vote, closest_with, tally


class Evidence(NamedTuple):
    """[record]. A case id is -1 where there is no such case."""

    verdict: Array
    confidence: Array
    taught: Array
    """Whether a taught case decided it."""
    case: Array
    """The closest precedent that supports the verdict."""
    rival: Array
    """The closest case of the label that came second."""
    closest: Array
    """The precedent that the record is least strange beside."""
    strangeness: Array
    closest_normal: Array
    to_normal: Array
    to_attack: Array
    attack_share: Array


class Findings(NamedTuple):
    """[record]. `reasons` and `unusual` hold up to three features each, then -1."""

    verdict: Array
    confidence: Array
    taught: Array
    novel: Array
    score: Array
    alert: Array
    case: Array
    similarity: Array
    rival: Array
    closest_normal: Array
    reasons: Array
    unusual: Array
    resembles: Array
    """Whether the verdict is an attack that it is really like, not merely least unlike."""

    @classmethod
    def none(cls, count: int) -> "Findings":
        """What there is to say with no cases."""
        no, nobody, nothing = np.zeros(count, np.bool_), np.full(count, -1), np.full((count, 3), -1)
        zero, verdict = np.zeros(count), np.zeros(count, np.int32)
        return cls(
            verdict, zero, no, no, zero, no, nobody, zero, nobody, nobody, nothing, nothing, no
        )


def ballots_of(engine: Engine, keys: Array) -> tuple[Array, Ballots]:
    ids, distances = unpack(keys)
    return ids, Ballots(distances, engine.cases.label[ids], engine.cases.mass[ids] * (ids >= 0))


@dataclass(frozen=True)
class Judge:
    engine: Engine
    gauge: Gauge
    vote: Vote
    normal: Array
    """[label]"""
    alarm: Alarm = Alarm()  # noqa: RUF009
    lessons: Lessons = Lessons()  # noqa: RUF009
    costs: Array | None = None
    """[true label, verdict]. With costs, the verdict is the one that is expected to cost least."""
    listing: Array | None = None
    """The features in the order that settles ties between reasons."""
    idle: int = 0
    """How many of the last labels no case has. They get no share of the doubt."""

    def shares(self, queries: Queries) -> Array:
        """[record, label] probabilities."""
        return in_order(self.engine, queries, lambda part: (self._poll(part)[2],))[0]

    def verdicts(self, queries: Queries) -> Array:
        """[record] labels, for less work than `findings`."""
        [case] = in_order(self.engine, queries, lambda part: (self._decide(part)[0],))
        return self.engine.cases.label[case]

    def evidence(self, queries: Queries) -> Evidence:
        return Evidence(*in_order(self.engine, queries, self._weigh))

    def findings(self, queries: Queries) -> Findings:
        return Findings(*in_order(self.engine, queries, self._conclude))

    def _poll(self, queries: Queries) -> tuple[Array, Ballots, Array]:
        ids, ballots = ballots_of(self.engine, self.engine.nearest(queries, self.vote.k))
        shares = tally(ballots, self.vote, len(self.normal) - self.idle)
        return ids, ballots, np.pad(shares, ((0, 0), (0, self.idle))) if self.idle else shares

    def _nearest(self, queries: Queries, rows: Array, **limits: Array) -> Array:
        """One case for each record that `rows` marks."""
        found, picked = np.full(len(rows), -1), rows.nonzero()[0]
        if len(picked):
            if "barred" in limits:
                limits["barred"] = limits["barred"][picked]
            keys = self.engine.nearest(queries.take(picked), 1, voters=True, **limits)
            found[picked] = unpack(keys[:, 0])[0]
        return found

    def _decide(self, queries: Queries) -> tuple[Array, Array, Array, Ballots, Array]:
        """The precedent that carries the verdict, whether it was taught, and the poll."""
        ids, ballots, shares = self._poll(queries)
        case = closest_with(ids, ballots, shares.argmax(axis=1))
        if self.costs is not None:
            cheapest = (shares @ self.costs).argmin(axis=1)
            support = closest_with(ids, ballots, cheapest)
            for label in np.unique(cheapest[support < 0]):
                wanted = (support < 0) & (cheapest == label)
                only = np.arange(len(self.normal)) == label
                support[wanted] = self._nearest(queries, wanted, labels=only)[wanted]
            case = np.where(support < 0, case, support)
        lesson = self.lessons.deciding(self.engine.cases, queries)
        return np.where(lesson >= 0, lesson, case), lesson >= 0, ids, ballots, shares

    def _weigh(self, queries: Queries) -> Evidence:
        cases = self.engine.cases
        case, taught, ids, ballots, shares = self._decide(queries)
        rows = np.arange(len(ids))
        verdict = cases.label[case]
        confidence = np.where(taught, 1.0, shares[rows, verdict])
        attack_share = np.where(taught, ~self.normal[verdict], shares[:, ~self.normal].sum(axis=1))

        shares[rows, verdict] = -1
        rival = closest_with(ids, ballots, shares.argmax(axis=1) - (len(self.normal) == 1))
        rival = np.maximum(rival, self._nearest(queries, rival < 0, barred=verdict))

        met = np.column_stack([ids, rival, np.full(len(ids), -1)])
        met[taught, 0] = case[taught]
        if self.normal.any():
            is_normal = self.normal[cases.label[met]]
            for side, labels in ((is_normal, self.normal), (~is_normal, ~self.normal)):
                unmet = ~(side & (met >= 0)).any(axis=1) & labels.any()
                met[:, -1] = np.maximum(met[:, -1], self._nearest(queries, unmet, labels=labels))
        gaps = strangeness(self.gauge, cases.coordinates, queries.coordinates, met)
        gaps += cases.isolation[met]
        # A flow may have been taught in another context, and is no stranger for that.
        gaps[taught, 0] = 0
        is_normal = self.normal[cases.label[met]]
        to_normals = np.where(is_normal, gaps, np.inf)
        closest, closest_normal = gaps[:, :-2].argmin(axis=1), to_normals.argmin(axis=1)
        to_normal = to_normals[rows, closest_normal]
        return Evidence(
            verdict,
            confidence,
            taught,
            case,
            rival,
            met[rows, closest],
            gaps[rows, closest],
            np.where(to_normal < np.inf, met[rows, closest_normal], -1),
            np.minimum(to_normal, 1e9),
            np.where(is_normal, np.inf, gaps).min(axis=1),
            attack_share,
        )

    def _conclude(self, queries: Queries) -> Findings:
        seen, alarm, engine = self._weigh(queries), self.alarm, self.engine
        score = suspicion(seen.to_normal, seen.to_attack, seen.attack_share, alarm.far)
        score = np.where(seen.taught, seen.attack_share, score) * self.normal.any()
        alert = np.where(seen.taught, score > 0, score > alarm.threshold) & self.normal.any()
        novel = seen.strangeness > alarm.novel
        listing = np.arange(len(self.gauge.weights)) if self.listing is None else self.listing

        own = engine.terms(queries, seen.case)
        separating = engine.terms(queries, seen.rival) - own
        # With no rival, what tells most is where the record departs from its precedent.
        separating[seen.rival < 0] *= -1
        unusual = np.full((len(own), 3), -1)
        if len(odd := (novel | (alert & self.normal[seen.verdict])).nonzero()[0]):
            beside = np.where(novel, seen.closest, seen.closest_normal)[odd]
            records, cases = queries.coordinates[odd], engine.cases.coordinates[beside]
            unusual[odd] = largest(differences(self.gauge, records, cases), listing)
        return Findings(
            seen.verdict,
            seen.confidence,
            seen.taught,
            novel,
            score,
            alert,
            seen.case,
            engine.similarity(engine.distances(own)),
            seen.rival,
            seen.closest_normal,
            largest(separating, listing),
            unusual,
            ~self.normal[seen.verdict] & (~novel | (2 * seen.to_attack < seen.to_normal)),
        )
