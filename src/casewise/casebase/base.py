"""The case base as its users see it."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

import polars as pl

from casewise.casebase import (
    building,
    bulk,
    correcting,
    description,
    drift,
    editing,
    exchange,
    explanation,
    finding,
    following,
    history,
    incidents,
    listing,
    pruning,
    purging,
    retention,
    rows,
    rulebook,
    solving,
    teaching,
    verdicts,
)
from casewise.casebase.database import drafting
from casewise.casebase.keeper import Keeper
from casewise.casebase.labels import Families, FamilySource
from casewise.casebase.state import State
from casewise.casebase.store import Change, Store
from casewise.casebase.stream import Stream
from casewise.casebase.understanding import Recipe
from casewise.casebase.weighing import Weighing
from casewise.similarity.declaration import Declaration, SchemaSource
from casewise.tables import ReadOptions, Records, as_batches, write
from casewise.tables.frames import stack
from casewise.weights.costs import CostSource
from casewise.weights.examples import Examples
from casewise.weights.questionnaires import Sheets

Location = str | os.PathLike[str]
Ids = int | Sequence[int]


def _several(values: Any) -> Any:
    """Let one value stand for a list of one."""
    is_many = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if is_many else values if values is None else [values]


class CaseBase:
    """Cases, their weights and their history. Make one with `build` or `open`.

    Every call sees the changes that other threads and processes have made before it.
    """

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        """The store and its newest state. It is for casewise's own use."""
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
        schema: SchemaSource | None = None,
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
        `schema` is a file or a dict of the features' measures and weights.
        `families` maps labels to coarser ones. `weights` names the weighting method, and `experts`
        are filled-in questionnaires. With `costs`, a verdict is the label expected to cost least.
        `false_alarms` is the share of normal records that may alert.
        Validation keeps the rows of each `group_by` value together, or holds out the latest by
        `time_by`. A `baseline` takes every row as normal. Without `context`, flows are an ordinary
        table. `select` names a selection method, or is a selector, and keeps only its features.
        Only with `force` is an existing file replaced.
        """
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
            declared=Declaration.of(schema),
        )
        batches = as_batches(table)
        return cls(
            Keeper.made(path, force, lambda new: bulk.build(Store(new), batches, recipe, note, who))
        )

    @classmethod
    def restore(
        cls,
        xml: Location,
        path: Location | None = None,
        *,
        force: bool = False,
        note: str | None = None,
        who: str | None = None,
    ) -> Self:
        """The base that `export` wrote to an XML file, with its ids and weights but no history."""
        return cls(
            Keeper.made(path, force, lambda database: exchange.restore(xml, database, note, who))
        )

    @classmethod
    def for_rules(cls) -> Self:
        """A base in memory with no cases, to import rules into and `save`."""
        empty = rulebook.without_cases(), (), None, None
        return cls(
            Keeper.made(None, False, lambda database: building.write(Store(database), *empty))
        )

    @classmethod
    def open(cls, path: Location) -> Self:
        return cls(Keeper.at(path))

    def save(self, path: Location, *, force: bool = False) -> None:
        """Copy the base, with its history, to a new file."""
        with drafting(path, force) as draft, self.keeper.reading():
            self.keeper.store.database.connection.backup(draft.connection)

    def close(self) -> None:
        self.keeper.store.database.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return int(self.state.engine.cases.live.sum())

    def __repr__(self) -> str:
        return f"<CaseBase {self.path or 'in memory'}>"

    @property
    def path(self) -> Path | None:
        return self.keeper.store.database.path

    @property
    def state(self) -> State:
        """The newest revision. It is for casewise's own use, and may change between releases."""
        return self.keeper.state()

    def examples(self) -> Examples:
        """The cases as the weighting methods see them. Like `state`, it may change."""
        with self.keeper.reading() as state:
            return rows.examples(self.keeper.store, state)

    def detect(self, records: Records, *, all_columns: bool = False) -> pl.DataFrame:
        """A verdict for each record, in order, with its id, time and addresses or `all_columns`."""
        return self.stream(all_columns=all_columns).detect(records)

    def stream(self, *, all_columns: bool = False) -> Stream:
        """Something to `detect` with batch after batch, which gives flows their whole context."""
        return Stream(self.keeper, all_columns)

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
            self.keeper,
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
        return drift.recalibrate(self.keeper, as_batches(records), note, who)

    def retrieve(self, records: Records, k: int = 5) -> pl.DataFrame:
        """The `k` most similar cases for each record. Among equally similar ones, the oldest."""
        state = self.state
        state.require_cases()
        return verdicts.precedents(state, self.stream().queries(state, records), k)

    def find(
        self,
        query: Mapping[str, Any],
        k: int = 5,
        *,
        where: str | None = None,
        weights: Mapping[str, Any] | None = None,
        floor: float = 0.0,
        diverse: bool = False,
    ) -> pl.DataFrame:
        """The `k` cases most like a query, with their `similarities` on each feature that it gives.

        Only cases that pass `where`, such as "price < 5000", are searched, and none less similar
        than `floor` is given. `weights` multiply the base's. `diverse` cases are unlike each other.
        """
        search, store = finding.Search(query, k, where, weights, floor, diverse), self.keeper.store
        with self.keeper.reading() as state:
            return finding.find(store, state, search).table(store, state)

    def solve(
        self,
        query: Mapping[str, Any],
        columns: str | Sequence[str] | Mapping[str, solving.Adaptation],
        k: int = 9,
        *,
        where: str | None = None,
        weights: Mapping[str, Any] | None = None,
        floor: float = 0.0,
    ) -> solving.Solution:
        """Work out `columns` from those of the cases that `find` gives.

        Each may be mapped to "vote", "mean", "per FEATURE", or `function(query, case)`, which
        gives the case's solution adapted to the query.
        """
        wanted = columns if isinstance(columns, Mapping) else dict.fromkeys(_several(columns))
        search = finding.Search(query, k, where, weights, floor)
        with self.keeper.reading() as state:
            return solving.solve(self.keeper.store, state, search, wanted)

    def explain(self, records: Records, row: int = 0, k: int = 3) -> explanation.Explanation:
        """One of the records beside `k` of its precedents, and its best rival."""
        judged = self.stream().judge_row(as_batches(records), row)
        with self.keeper.reading():
            found = explanation.explain(self.keeper.store, judged, k)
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
    ) -> correcting.Taught:
        """Add records as cases with `label`, or with those in their label column.

        It is on disk when this returns. `scope`, such as "host=10.0.0.0/24,port=22", limits the
        records that they apply to. A normal record that has a source host applies to that host
        alone unless a scope is given; "all" is the widest. `normal` makes a new label a normal one.
        """
        wish = label, normal, scope, expires
        if dry_run:
            with correcting.supposing(self.keeper, records, *wish) as (taught, _, _):
                return taught
        return correcting.teach(self.keeper, records, *wish, note, who)

    def add(self, records: Records, note: str | None = None, *, who: str | None = None) -> range:
        """Add records as ordinary cases, which overrule nothing, and give their ids."""
        return correcting.add(self.keeper, records, note, who)

    def edit(
        self,
        case: int,
        values: Mapping[str, Any],
        note: str | None = None,
        *,
        who: str | None = None,
    ) -> Change:
        """Change some of a case's columns. It keeps its id."""
        return self.keeper.change(editing.edit, case, values, note, who)

    def retire(self, cases: Ids, note: str | None = None, *, who: str | None = None) -> Change:
        """Take cases out of use."""
        return self.keeper.change(retention.retire, _several(cases), note, who)

    def purge(
        self,
        cases: Ids = (),
        note: str | None = None,
        *,
        retired: bool = False,
        who: str | None = None,
    ) -> Change:
        """Erase some cases from the file for good or, with `retired`, all that are not in use."""
        change = self.keeper.change(purging.purge, _several(cases), retired, note, who)
        self.keeper.shrink()
        return change

    def cap(self, most: int | None, note: str | None = None, *, who: str | None = None) -> Change:
        """From now on, retire the oldest cases of the commonest labels beyond `most`."""
        return self.keeper.change(retention.cap, most, note, who)

    def prune(
        self,
        keep: float | None = None,
        note: str | None = None,
        *,
        dry_run: bool = False,
        who: str | None = None,
    ) -> pruning.Pruned:
        """Merge duplicates, and `keep` a share of the cases, or as few as judge as well."""
        return pruning.prune(self.keeper, keep, dry_run, note, who)

    def log(self, last: int | None = None) -> pl.DataFrame:
        """Who changed what, when and why, oldest first: all, or the `last` so many changes."""
        with self.keeper.reading() as state:
            return history.log(self.keeper.store, 0 if last is None else state.revision - last)

    def undo(
        self, change: int | None = None, note: str | None = None, *, who: str | None = None
    ) -> Change:
        """Revert a change, by default the newest. Undoing an undo puts the change back."""
        with self.keeper.writing() as states:
            entry, state = history.undo(self.keeper.store, states[0], change, note, who)
            states.append(state)
        return entry

    def cases(self, ids: Sequence[int] | None = None, *, history: bool = False) -> pl.DataFrame:
        """Cases as they were given: those with `ids`, or all in use, with or without `history`."""
        if ids is None:
            return stack(list(listing.in_use(self.keeper, history)))
        with self.keeper.reading() as state:
            wanted = state.require_ids(_several(ids))
            return rows.with_ids(state, wanted, rows.by_id(self.keeper.store, state, wanted))

    def export(self, path: Location | None, *, history: bool = False) -> None:
        """Write the cases in use to a file, or as CSV to standard output. XML adds the model."""
        if path is not None and exchange.is_xml(path):
            exchange.export(self.keeper, path)
        else:
            write(listing.in_use(self.keeper, history), Path(path or "-"))

    def info(self) -> dict[str, Any]:
        return description.describe(self.state)

    def schema(self) -> dict[str, Any]:
        """The features' measures and manual weights, in the form that `build` takes."""
        return description.declaration(self.state)
