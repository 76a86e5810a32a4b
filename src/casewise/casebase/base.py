"""The case base as its users see it."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

import numpy as np
import polars as pl

from casewise.casebase import (
    building,
    drift,
    explanation,
    following,
    history,
    incidents,
    rows,
    rulebook,
    teaching,
    verdicts,
)
from casewise.casebase.database import Database, drafting, refuse_to_overwrite
from casewise.casebase.description import describe
from casewise.casebase.keeper import Keeper
from casewise.casebase.labels import Families, FamilySource
from casewise.casebase.state import State
from casewise.casebase.store import Change, Store
from casewise.casebase.stream import Stream
from casewise.casebase.understanding import Recipe
from casewise.casebase.weighing import Weighing
from casewise.tables import ReadOptions, Records, as_batches, as_frame, write
from casewise.tables.frames import stack
from casewise.weights.costs import CostSource
from casewise.weights.examples import Examples
from casewise.weights.questionnaires import Sheets

Location = str | os.PathLike[str]


def _several(values: Any) -> Any:
    """Let one value stand for a list of one."""
    is_many = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if is_many else values if values is None else [values]


class CaseBase:
    """Cases, their weights and their history. Make one with `build` or `open`.

    Every call sees the changes that other threads and processes have made before it.
    """

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self.weights = Weighing(keeper)
        """Show, set and learn the weights."""
        self.rules = rulebook.Rulebook(keeper)
        """Import and list Snort and Suricata rules."""

    @classmethod
    def build(
        cls,
        table: Records,
        label: str | EllipsisType | None = ...,
        normal: Sequence[object] | str | None = None,
        path: Location | None = None,
        *,
        ignore: Sequence[str] = (),
        use: Sequence[str] = (),
        categorical: Sequence[str] = (),
        families: FamilySource | None = None,
        weights: str | None = None,
        experts: Sheets | None = None,
        costs: CostSource | None = None,
        false_alarms: float = 0.01,
        group_by: str | None = None,
        time_by: str | None = None,
        select: Any = None,
        baseline: bool = False,
        context: bool = True,
        force: bool = False,
        note: str | None = None,
        who: str | None = None,
    ) -> Self:
        """Build a case base from a table, at `path` or in memory.

        `label` names the label column, and `normal` the labels that mean "nothing wrong". Both are
        found if left out; `label=None` and `normal=[]` say that there are none. `ignore` keeps
        columns out of the similarity, `use` keeps them in, and `categorical` makes numbers codes.
        `families` maps labels to coarser ones. `weights` names the weighting method, and `experts`
        are filled-in questionnaires. With `costs`, a verdict is the label expected to cost least.
        `false_alarms` is the share of normal records that may alert.
        Validation keeps the rows of each `group_by` value together, or holds out the latest by
        `time_by`. A `baseline` takes every row as normal. Without `context`, flows are an ordinary
        table. `select` names a selection method, or is a selector, and keeps only its features.
        Only with `force` is an existing file replaced.
        """
        if path is not None and not force:
            refuse_to_overwrite(path)
        recipe = Recipe(
            label=label,
            normal=_several(normal),
            ignore=_several(ignore),
            use=_several(use),
            categorical=_several(categorical),
            families=Families.of(families),
            weights=weights,
            experts=experts,
            costs=costs,
            false_alarms=false_alarms,
            group_by=group_by,
            time_by=time_by,
            is_baseline=baseline,
            with_context=context,
            select=select,
        )
        if path is None:
            state, chunk, frame = building.prepare(as_frame(table), recipe)
            building.write(Store(database := Database(None)), state, chunk, frame, note, who)
            return cls(Keeper(database, state))
        with drafting(path, force) as draft:
            state, chunk, frame = building.prepare(as_frame(table), recipe)
            building.write(Store(draft), state, chunk, frame, note, who)
        return cls(Keeper(Database(Path(path).expanduser().absolute(), str(path)), state))

    @classmethod
    def for_rules(cls) -> Self:
        """A base in memory with no cases, to import rules into and `save`."""
        state, database = rulebook.without_cases(), Database(None)
        building.write(Store(database), state, None, pl.DataFrame(), None, None)
        return cls(Keeper(database, state))

    @classmethod
    def open(cls, path: Location) -> Self:
        return cls(Keeper(Database(Path(path).expanduser().absolute(), str(path))))

    def save(self, path: Location, *, force: bool = False) -> None:
        """Copy the base, with its history, to a new file."""
        with drafting(path, force) as draft, self._keeper.reading():
            self._keeper.store.database.connection.backup(draft.connection)

    def close(self) -> None:
        self._keeper.store.database.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return int(self.state.engine.cases.live.sum())

    def __repr__(self) -> str:
        return f"<CaseBase {self._keeper.store.database.path or 'in memory'}>"

    @property
    def state(self) -> State:
        """The newest revision. It is for casewise's own use, and may change between releases."""
        return self._keeper.state()

    def examples(self) -> Examples:
        """The cases as the weighting methods see them. Like `state`, it may change."""
        with self._keeper.reading() as state:
            return rows.examples(self._keeper.store, state)

    def detect(self, records: Records, *, all_columns: bool = False) -> pl.DataFrame:
        """A verdict for each record, in order, with its id, time and addresses or `all_columns`."""
        return self.stream(all_columns=all_columns).detect(records)

    def stream(self, *, all_columns: bool = False) -> Stream:
        """Something to `detect` with batch after batch, which gives flows their whole context."""
        return Stream(self._keeper, all_columns)

    def incidents(
        self, records: Records, budget: int | None = 5, ranking: str = "alerts"
    ) -> pl.DataFrame:
        """The hosts that alerted, ranked. `shown` marks known attacks and `budget` more a day."""
        return incidents.incidents(
            self.stream().judge_batches(as_batches(records)), budget, ranking
        )

    def follow(
        self,
        log: Location,
        output: Location | None = None,
        *,
        alerts: bool = False,
        all_columns: bool = False,
        eve: bool = False,
        options: ReadOptions | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """Detect on a growing log until `stop` is set. Started again, it goes on where it was."""
        style, target = following.Style(alerts, all_columns, eve), Path(output) if output else None
        following.follow(
            self._keeper,
            Path(log),
            target,
            style,
            options or ReadOptions(),
            stop or threading.Event(),
        )

    def recalibrate(
        self, records: Records, note: str | None = None, *, who: str | None = None
    ) -> drift.Recalibrated:
        """Set the threshold so that the false-alarm budget holds on recent, harmless records."""
        return drift.recalibrate(self._keeper, as_batches(records), note, who)

    def retrieve(self, records: Records, k: int = 5) -> pl.DataFrame:
        """The `k` most similar cases for each record. Among equally similar ones, the oldest."""
        state = self.state
        return verdicts.precedents(state, self.stream().prepared(state, records), k)

    def explain(self, records: Records, row: int = 0, k: int = 3) -> explanation.Explanation:
        """One of the records beside `k` of its precedents, and its best rival."""
        judged = self.stream().judge_row(as_batches(records), row)
        with self._keeper.reading():
            found = explanation.explain(self._keeper.store, judged, k)
        sid = found.record.get("sid")
        return found if sid is None else replace(found, signature=self.rules.get(sid))

    def teach(
        self,
        records: Records,
        label: object = None,
        note: str | None = None,
        *,
        scope: str | None = None,
        expires: teaching.Expiry | None = None,
        normal: bool = False,
        dry_run: bool = False,
        who: str | None = None,
    ) -> teaching.Taught:
        """Add records as cases with `label`, or with those in their label column.

        It is on disk when this returns. `scope`, such as "host=10.0.0.0/24,port=22", limits the
        records that they apply to. A normal record that has a source host applies to that host
        alone unless a scope is given; "all" is the widest. `normal` makes a new label a normal one.
        """
        store = self._keeper.store
        if dry_run:
            with self._keeper.reading() as before:
                frame = self.stream().prepared(before, records)
                lesson = teaching.prepare(before, frame, label, normal, scope, expires)
                after = before.taught(before.revision, lesson.labels, [lesson.chunk])
                return teaching.report(store, before, after, lesson, saved=False)
        with self._keeper.writing() as states:
            before = states[0]
            frame = self.stream().prepared(before, records)
            lesson = teaching.prepare(before, frame, label, normal, scope, expires)
            states.append(teaching.commit(store, before, lesson, note, who))
            return teaching.report(store, before, states[-1], lesson, saved=True)

    def log(self) -> pl.DataFrame:
        """Who changed what, when and why, oldest first."""
        with self._keeper.reading():
            return history.log(self._keeper.store)

    def undo(
        self, change: int | None = None, note: str | None = None, *, who: str | None = None
    ) -> Change:
        """Revert a change, by default the newest. Undoing an undo puts the change back."""
        with self._keeper.writing() as states:
            entry, state = history.undo(self._keeper.store, states[0], change, note, who)
            states.append(state)
        return entry

    def cases(self, ids: Sequence[int] | None = None, *, history: bool = False) -> pl.DataFrame:
        """Cases as they were given: those with `ids`, or all in use, with or without `history`."""
        if ids is None:
            return stack(list(rows.in_use(self._keeper, history)))
        with self._keeper.reading() as state:
            frame = rows.by_id(self._keeper.store, state, _several(ids))
        return rows.with_ids(state, np.array(_several(ids), np.int64), frame)

    def export(self, path: Location | None, *, history: bool = False) -> None:
        """Write all the cases in use to a file, or as CSV to standard output."""
        write(rows.in_use(self._keeper, history), Path(path or "-"))

    def info(self) -> dict[str, Any]:
        return describe(self.state)
