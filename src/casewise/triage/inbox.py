"""Alerts as they arrive, as they stand, and as the base would judge them now."""

import threading
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from casewise.casebase import CaseBase, verdicts
from casewise.casebase.building import storable
from casewise.casebase.state import State
from casewise.casebase.stream import Judged
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.judge import Findings
from casewise.tables.frames import stack
from casewise.triage import summaries
from casewise.triage.ledger import Decision, Ledger, Run
from casewise.triage.summaries import CLEAR, KINDS

OPEN, MUTED, CLEARED = "open", "muted", "cleared"
STATUSES = (OPEN, "confirmed", "corrected", "dismissed", MUTED, CLEARED)
MOST_ALERTS = 2_000_000

_STATUS = pl.Enum(STATUSES)
_RUN, _SMALL_RUN, _DAY = 4096, 1024, 86400


class Inbox:
    """Threads may share it. `table` waits for no judging."""

    def __init__(self, base: CaseBase, path: Path | None, days: float = 30) -> None:
        """Alerts are kept for `days` after they arrive, and `MOST_ALERTS` at a time."""
        self.base, self.days = base, days
        self.lock, self._judging = threading.RLock(), threading.Lock()
        self.deciding = threading.Lock()
        self.ledger = Ledger(path, base.path)
        self._runs = [_grouped(run) for run in self.ledger.runs()]
        self._decisions = self.ledger.decisions()
        self.seen: Counter[str] = Counter(self.ledger.mark("seen", {}))
        """Ever: the records that were judged, and those that were kept."""
        self.version = time.time_ns() // 1000
        """It grows whenever `table` would change."""
        self._table: tuple[int, pl.DataFrame] | None = None
        self._followed: tuple[str, int, str | None] = "", 0, None
        self.expire()

    def close(self) -> None:
        with self.lock:
            self.ledger.connection.close()

    def add(self, results: Iterable[Judged], also: Callable[[], object] = bool) -> Counter[str]:
        """Keep the alerts and doubtful records. What `also` writes is in the same transaction."""
        parts, counts = [], Counter[str]()
        for result in results:
            state, by_rule = result.state, result.state.model.is_attack_rule(result.rule)
            rows = np.flatnonzero(summaries.kinds(state, result.found, by_rule) < 4)
            counts.update(records=result.frame.height, kept=len(rows))
            if len(rows):
                frame, found = result.frame[rows], Findings(*(each[rows] for each in result.found))
                rule = verdicts.rule_titles(state, np.where(by_rule, result.rule, -1)[rows])
                summary = summaries.fixed(frame, rule).hstack(
                    summaries.judged(state, frame, found, by_rule[rows])
                )
                parts.append((name_of(state), summary, storable(frame)))
        with self.lock:
            runs, seen = list(self._runs), Counter(self.seen)
            with self.ledger.changing():
                for judge, summary, frame in parts:
                    self._append(runs, seen["kept"], judge, summary, frame)
                    seen["kept"] += frame.height
                seen["records"] += counts["records"]
                self.ledger.put_mark("seen", seen)
                also()
            self._runs, self.seen, self.version = runs, seen, self.version + bool(parts)
            self.expire()
        return counts

    def _append(
        self, runs: list[Run], first: int, judge: str, summary: pl.DataFrame, frame: pl.DataFrame
    ) -> None:
        received = time.time()
        if runs and runs[-1].summary.height < _SMALL_RUN and received < runs[-1].received + 3600:
            last = runs.pop()
            first, received, judge = last.first, last.received, judge * (judge == last.judge)
            summary = pl.concat([last.summary.drop("group"), summary], rechunk=True)
            frame = stack([self.ledger.records(first), frame])
        for at in range(0, frame.height, _RUN):
            runs.append(_grouped(Run(first + at, received, judge, summary.slice(at, _RUN))))
            self.ledger.put(runs[-1], frame.slice(at, _RUN))

    def expire(self) -> None:
        with self.lock:
            oldest, total = time.time() - self.days * _DAY, self.seen["kept"]
            runs = [
                r for r in self._runs if r.received >= oldest and total - r.first <= MOST_ALERTS
            ]
            if len(runs) < len(self._runs):
                first = runs[0].first if runs else total
                with self.ledger.changing():
                    self.ledger.drop_before(first)
                    for at, (decision, ids) in enumerate(self._decisions):
                        if len(ids) and ids.max() < first:
                            self._decisions[at] = decision, ids[:0]
                            self.ledger.put_decision(*self._decisions[at])
                self._runs = [r for r in self._runs if r.first >= first]
                self.version = self.version + 1

    def decisions(self) -> list[Decision]:
        """Oldest first. One that went with a correction is undone just when that is."""
        if self._followed[0] != name_of(self.base.state):
            with self.base.keeper.reading() as state, self.lock:
                store, (_, revision, token) = self.base.keeper.store, self._followed
                undone, is_same = store.undone(), token and store.fingerprint(revision) == token
                for old in [each for each, _ in self._decisions if each.change]:
                    is_lost = not is_same and store.fingerprint(old.change or 0) != old.token
                    new = (
                        old._replace(change=None)
                        if is_lost
                        else old._replace(undone=old.change in undone)
                    )
                    if new != old:
                        self.record(new)
                self._followed = name_of(state), state.revision, store.fingerprint(state.revision)
        return [decision for decision, _ in self._decisions]

    def record(self, decision: Decision, ids: Array | None = None) -> Decision:
        """Store a decision on some alerts or, without `ids`, a change to a stored one."""
        with self.lock:
            if ids is None:
                ids = self._decisions[decision.id - 1][1]
            else:
                decision = decision._replace(id=len(self._decisions) + 1)
            with self.ledger.changing():
                self.ledger.put_decision(decision, ids)
            self._decisions[decision.id - 1 : decision.id] = [(decision, ids)]
            self.version += 1
        return decision

    def table(self) -> pl.DataFrame:
        """A row for each stored alert, by id, with its `status` and `decision`."""
        self.decisions()
        with self.lock:
            if self._table is None or self._table[0] != self.version:
                self._table = self.version, self._laid_out()
            return self._table[1]

    def _laid_out(self) -> pl.DataFrame:
        empty = pl.DataFrame(schema=summaries.FIXED | summaries.JUDGED | {"group": pl.Int64})
        table = pl.concat([empty, *(run.summary for run in self._runs)])
        first, settled = self.seen["kept"] - table.height, np.zeros(table.height, np.int32)
        statuses, muted = [OPEN], []
        for decision, ids in self._decisions:
            statuses.append(decision.status)
            if not decision.undone:
                settled[ids[ids >= first] - first] = decision.id
                muted += [decision] * bool(decision.muted)
        if muted:
            keys = pl.DataFrame(
                [each.muted for each in muted], dict.fromkeys(summaries.ALIKE, pl.String)
            )
            by_group = dict(zip(summaries.group_of(keys), (each.id for each in muted), strict=True))
            mutes = table["group"].replace_strict(by_group, default=0, return_dtype=pl.Int32)
            settled = np.where(settled, settled, mutes.to_numpy())
        status = pl.Series(statuses, dtype=_STATUS).gather(settled)
        is_cleared = (pl.col("kind") == CLEAR) & (pl.col("decision") == 0)
        table = table.with_columns(id=np.arange(first, first + table.height), decision=settled)
        return table.with_columns(
            status=pl.when(is_cleared).then(pl.lit(CLEARED, _STATUS)).otherwise(status)
        )

    def records(self, ids: Array) -> pl.DataFrame:
        """The records of some alerts, whose ids must rise."""
        parts = []
        while len(ids):
            with self.lock:
                at = bisect_right(self._runs, ids[0], key=lambda run: run.first) - 1
                if at < 0 or ids[0] >= (run := self._runs[at]).stop:
                    raise CasewiseError(f"There is no alert {ids[0]}. It may have expired.")
                here, ids = np.split(ids, [np.searchsorted(ids, run.stop)])
                parts.append(self.ledger.records(run.first)[here - run.first])
        return stack(parts)

    def due(self) -> list[Run]:
        """The runs with unsettled alerts that the base has changed since judging, newest first."""
        judge = name_of(self.base.state)
        if not (stale := [run for run in self._runs if run.judge != judge]):
            return []
        if (table := self.table()).is_empty():
            return []
        unsettled, first = table["status"].is_in([OPEN, CLEARED, MUTED]).to_numpy(), table["id"][0]
        stale = [run for run in reversed(stale) if run.first >= first]
        return [run for run in stale if unsettled[run.first - first : run.stop - first].any()]

    def judge_again(self, is_wanted: Callable[[], bool] = lambda: True) -> None:
        with self._judging:
            for run in self.due():
                if not is_wanted():
                    return
                state, summary = self.base.state, run.summary
                # After a new build the records may not fit, and then keep their verdicts.
                with suppress(CasewiseError):
                    frame = state.schema.conform(self.records(np.arange(run.first, run.stop)))
                    judged = rejudged(state, frame, summary["rule"].is_not_null().to_numpy())
                    summary = summary.with_columns(judged)
                self._replace(run, _grouped(run._replace(judge=name_of(state), summary=summary)))

    def _replace(self, old: Run, new: Run) -> None:
        with self.lock:
            for at in (at for at, run in enumerate(self._runs) if run is old):
                with self.ledger.changing():
                    self.ledger.put(new)
                self._runs[at] = new
                self.version += not new.summary.equals(old.summary)


def rejudged(state: State, frame: pl.DataFrame, by_rule: Array) -> pl.DataFrame:
    """A rule's hit stands, as it may rest on flows that were not kept."""
    return summaries.judged(state, frame, state.findings(frame), by_rule)


def _grouped(run: Run) -> Run:
    summary = run.summary.with_columns(pl.col("kind").cast(KINDS))
    return run._replace(summary=summary.with_columns(group=summaries.group_of(summary)))


def name_of(state: State) -> str:
    return f"{state.snapshot} {state.revision} {state.valid_until}"
