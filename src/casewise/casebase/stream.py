"""Detection over consecutive batches, which remembers what flows and rules need remembered."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from casewise.casebase import verdicts
from casewise.casebase.keeper import Keeper
from casewise.casebase.state import State
from casewise.compiling import Array
from casewise.errors import CasewiseError, ColumnsError, listed
from casewise.retrieval.judge import Findings
from casewise.retrieval.search import Queries
from casewise.tables import Batch, Records
from casewise.tables.frames import with_exactly
from casewise.traffic import context, flows, matching


@dataclass(frozen=True)
class Judged:
    state: State
    frame: pl.DataFrame
    """The records, with their context."""
    found: Findings
    rule: Array
    """[record]: which of the active rules fired, or -1."""
    first_row: int

    def table(self, all_columns: bool = False) -> pl.DataFrame:
        names = self.frame.columns if all_columns else verdicts.carried(self.state, self.frame)
        along = [self.frame[name] for name in names]
        return verdicts.table(self.state, self.found, self.rule, along, self.first_row)


class Memory(NamedTuple):
    rows: int
    recent: Array
    counts: matching.Counts


class Stream:
    """However the records are cut into batches, the results are the same."""

    def __init__(self, keeper: Keeper, all_columns: bool = False) -> None:
        self.keeper, self._all_columns = keeper, all_columns
        self.rows, self.window = 0, context.Window()
        self.counts: matching.Counts = {}
        self.columns: list[str] | None = None
        """Those of the first results. Later ones keep to them, so that all fit in one file."""

    def memory(self) -> Memory:
        return Memory(self.rows, self.window.recent, self.counts)

    def recall(self, memory: Memory) -> None:
        self.rows, self.window = memory.rows, context.Window(memory.recent)
        self.counts = dict(memory.counts)

    def prepared(self, state: State, records: Records) -> pl.DataFrame:
        """The records in the base's spelling and, if they are flows, with their context."""
        frame = _conformed(state, records)
        return self.window.extended(frame) if _has_context(state) and frame.height else frame

    def skip(self, batches: Sequence[Batch]) -> None:
        """Remember records as if they had been judged, for as little work as that takes."""
        state, later = self.keeper.state(), sum(batch.frame.height for batch in batches)
        has_counts = any(rule.threshold for rule in state.model.rules)
        self.rows += later
        for batch in (batch for batch in batches if batch.frame.height):
            later -= batch.frame.height
            with batch.locating() as frame:
                frame = _conformed(state, frame)
                if _has_context(state) and later < context.MEMORY:
                    self.window.remember(frame)
                if has_counts:
                    matching.hits(state.model.rules, frame, self.counts)

    def queries(self, state: State, records: Records) -> Queries:
        model = state.model
        one = records[0] if type(records) is list and len(records) == 1 else records
        is_plain = not (model.layout.are_flows or state.scopes.shapes or model.encoding.dated_by)
        if type(one) is dict and is_plain and (values := state.schema.values_of(one)) is not None:
            return Queries.of(model.encoding.space.encode(values))
        return state.queries(self.prepared(state, records))

    def judge(self, records: Records) -> Judged:
        state = self.keeper.state()
        frame = self.prepared(state, records)
        first, self.rows = self.rows, self.rows + frame.height
        return judged(state, frame, self.counts, first)

    def judge_batches(self, batches: Iterable[Batch]) -> Iterator[Judged]:
        for batch in batches:
            with batch.with_zeros(self.keeper.state().schema.names).locating() as frame:
                result = self.judge(frame)
            yield result

    def with_context(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        state = self.keeper.state()
        for batch in batches:
            with batch.with_zeros(state.schema.names).locating() as frame:
                prepared = self.prepared(state, frame)
                state.schema.require(prepared)
            yield Batch(prepared, batch.places, is_log=True)

    def judge_row(self, batches: Iterable[Batch], row: int) -> Judged:
        """One record as it would be judged in its place. Reading stops there."""
        state = self.keeper.state()
        for batch in self.with_context(batches):
            frame, at = batch.frame, row - self.rows
            is_here = 0 <= at < frame.height
            if any(rule.threshold for rule in state.model.rules):
                matching.hits(state.model.rules, frame[:at], self.counts)
            if is_here:
                with batch.take(np.array([at])).locating() as record:
                    return judged(state, record, self.counts, row)
            self.rows += frame.height
        raise CasewiseError(
            f"There is no row {row}: rows count from 0, and there are {self.rows:,}."
        )

    def table(self, result: Judged) -> pl.DataFrame:
        return self.aligned(result.table(self._all_columns), result.frame.columns, result.first_row)

    def aligned(self, found: pl.DataFrame, given: list[str], first_row: int) -> pl.DataFrame:
        """Results with the columns of the first ones. `given` are those of their records."""
        self.columns = self.columns or found.columns
        if found.columns == self.columns:
            return found
        if self._all_columns and (
            extra := [c for c in found.columns if c not in self.columns and c in given]
        ):
            raise CasewiseError(
                f"From row {first_row} on the records have {listed(extra)}, and the first "
                "had not. Detect on them apart, or without --all-columns."
            )
        return with_exactly(found, self.columns)

    def detect(self, records: Records) -> pl.DataFrame:
        """Like `CaseBase.detect`, with rows counting on, and earlier batches as context."""
        return self.table(self.judge(records))


def _has_context(state: State) -> bool:
    return state.model.layout.are_flows and bool(state.next_id)


def _conformed(state: State, records: Records) -> pl.DataFrame:
    frame = state.schema.conform(records)
    if not state.model.layout.are_flows:
        return frame
    if frame.is_empty():
        return with_exactly(frame, list(dict.fromkeys([*frame.columns, *state.schema.columns])))
    if lacking := [name for name in flows.SCHEMA if name not in frame]:
        raise ColumnsError(f"This case base judges flows, and the records lack {listed(lacking)}.")
    return frame


def judged(state: State, frame: pl.DataFrame, counts: matching.Counts, first_row: int) -> Judged:
    found = state.findings(frame)
    rules, rule = state.model.rules, np.full(frame.height, -1)
    if rules and frame.height:
        rule = matching.hits(rules, frame, counts)
        fires = state.model.is_attack_rule(rule) & ~found.taught
        found = found._replace(alert=found.alert | fires, score=np.where(fires, 1.0, found.score))
    return Judged(state, frame, found, rule, first_row)
