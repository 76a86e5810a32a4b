"""Giving a base new cases, and reporting what that changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl

from casewise.casebase import rows, scopes, teaching
from casewise.casebase.keeper import Keeper
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.casebase.stream import Stream
from casewise.casebase.teaching import Expiry, Lesson
from casewise.compiling import Array
from casewise.errors import counted
from casewise.retrieval.judge import ballots_of
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.vote import tally
from casewise.tables import Records
from casewise.weights.trials import neighbours

_FIRST_LOOK, _WIDEST_LOOK = 16, 4096


@dataclass(frozen=True)
class Taught:
    """What a correction did or, in a dry run, would do."""

    change: int | None
    """Its number in the log, for `undo`. None in a dry run."""
    case_ids: range
    corrected: int
    """How many of the records had another verdict before."""
    new_labels: list[str]
    scopes: list[str]
    flips: pl.DataFrame
    """Known cases that were judged rightly without themselves, and now get a taught label."""


def add(keeper: Keeper, records: Records, note: str | None, who: str | None) -> range:
    with keeper.writing() as states:
        new = Lesson.of(states[0], Stream(keeper).prepared(states[0], records))
        change = keeper.store.log("add", f"Added {counted(new.frame.height, 'case')}", note, who)
        states.append(new.commit(keeper.store, states[0], change))
    return range(states[0].next_id, states[-1].next_id)


def teach(
    keeper: Keeper,
    records: Records,
    label: object,
    normal: bool,
    scope: str | None,
    expires: Expiry | None,
    note: str | None,
    who: str | None,
) -> Taught:
    with keeper.writing() as states:
        frame = Stream(keeper).prepared(before := states[0], records)
        lesson = teaching.prepare(before, frame, label, normal, scope, expires)
        states.append(teaching.commit(keeper.store, before, lesson, note, who))
        return _report(keeper.store, before, states[-1], lesson, saved=True)


@contextmanager
def supposing(
    keeper: Keeper,
    records: Records,
    label: object,
    normal: bool,
    scope: str | None,
    expires: Expiry | None,
) -> Iterator[tuple[Taught, State, State]]:
    """A dry run, with the states before and after."""
    with keeper.reading() as before:
        frame = Stream(keeper).prepared(before, records)
        lesson = teaching.prepare(before, frame, label, normal, scope, expires)
        after = lesson.applied_to(before)
        yield _report(keeper.store, before, after, lesson, saved=False), before, after


def _report(store: Store, before: State, after: State, lesson: Lesson, saved: bool) -> Taught:
    chunk = lesson.chunk
    queries = Queries(
        chunk.coordinates,
        before.scopes.holding(lesson.frame),
        chunk.years,
        chunk.facts["identity"].copy(),
        lesson.words,
    )
    corrected = before.judge.verdicts(queries) != chunk.facts["label"]
    taught = [lesson.labels.names[number] for number in np.unique(chunk.facts["label"])]
    return Taught(
        after.revision if saved else None,
        range(chunk.first, after.next_id),
        int(corrected.sum()),
        [name for name in taught if before.labels.find(name) is None],
        [scopes.shown(scope) for scope in dict.fromkeys(lesson.addition.scopes or ())],
        _flips(store, before, after, lesson, queries),
    )


def _flips(
    store: Store, before: State, after: State, lesson: Lesson, taught: Queries
) -> pl.DataFrame:
    """Look among the nearest cases of other labels, and further out while flips are found."""
    chunk, is_scoped = lesson.chunk, any(lesson.addition.scopes or ())
    cases, labels = before.engine.cases, chunk.facts["label"]
    open_rows, reach = np.arange(len(labels)), _FIRST_LOOK
    flipped: dict[int, int] = {}
    checked: set[int] = set()
    while len(open_rows) and reach <= _WIDEST_LOOK:
        keys = before.engine.nearest(taught.take(open_rows), reach, barred=labels[open_rows])
        near = unpack(keys)[0]
        ids = np.array(sorted(set(near[near >= 0].tolist()) - checked), np.int64)
        checked.update(ids.tolist())
        frame = rows.by_id(store, before, ids) if is_scoped else None
        old, _ = _without_themselves(before, ids, frame, chunk.first)
        new, overruled = _without_themselves(after, ids, frame, chunk.first)
        flips = (new != cases.label[ids]) & ((old == cases.label[ids]) | overruled)
        flipped.update(zip(ids[flips].tolist(), new[flips].tolist(), strict=True))
        open_rows = open_rows[np.isin(near[:, reach // 2 :], list(flipped)).any(axis=1)]
        reach *= 4
    ids = np.array(sorted(flipped), np.int64)
    return pl.DataFrame(
        [
            pl.Series("case_id", ids),
            after.label_values.gather(cases.label[ids]).alias("label"),
            after.label_values.gather(np.array([flipped[case] for case in ids], np.int64)).alias(
                "verdict"
            ),
            pl.Series("rows", cases.mass[ids].round().astype(np.int64)),
        ]
    )


def _without_themselves(
    state: State, ids: Array, frame: pl.DataFrame | None, new: int
) -> tuple[Array, Array]:
    """The verdicts on some cases if each were not in the base, and which a `new` case decides."""
    cases, vote = state.engine.cases, state.judge.vote
    queries = Queries.of(cases.coordinates[ids])._replace(years=cases.year[ids])
    if frame is not None:
        queries = queries._replace(scopes=state.scopes.holding(frame))
    voters, ballots = ballots_of(state.engine, neighbours(state.engine, queries, vote.k + 1))
    ballots.mass[voters == ids[:, None]] = 0
    verdicts = tally(ballots, vote._replace(k=vote.k + 1), len(state.labels.names)).argmax(axis=1)
    lesson = state.lessons.deciding(cases, queries)
    return np.where(lesson >= new, cases.label[lesson], verdicts), lesson >= new
