"""Corrections: new cases that decide the records equal to them, and vote on the rest."""

import re
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from casewise.casebase import loading, retention, scopes
from casewise.casebase.building import storable
from casewise.casebase.labels import MOST_LABELS, Labels, spelled
from casewise.casebase.model import Layout
from casewise.casebase.state import State
from casewise.casebase.store import FACTS, Addition, Chunk, Store
from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, counted, listed, quoted
from casewise.names import value_key
from casewise.similarity.deltas import NewWords
from casewise.tables.times import as_seconds

Expiry = str | datetime | timedelta

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Lesson:
    """Records on their way to becoming cases."""

    frame: pl.DataFrame
    labels: Labels
    chunk: Chunk
    addition: Addition
    words: NewWords

    @classmethod
    def of(
        cls, state: State, frame: pl.DataFrame, label: object = None, normal: bool = False
    ) -> "Lesson":
        """Plain cases, which decide nothing but by their votes."""
        schema, first, labels = state.schema, state.next_id, state.labels
        state.require_cases()
        if frame.is_empty():
            raise CasewiseError("There are no records to add.")
        queries = state.queries(frame)
        facts = np.zeros(frame.height, FACTS)
        facts["weight"], facts["identity"] = 1, queries.identities
        facts["twin"] = first + np.arange(frame.height)
        if schema.label is not None:
            labels, facts["label"] = labels_of(state.model.layout, labels, frame, label, normal)
        if schema.label is not None and (
            label is not None or not state.model.layout.families.rules
        ):
            named = replace(state, labels=labels).label_values.gather(facts["label"])
            frame = frame.with_columns(named.alias(schema.label))
        present = set(frame.columns)
        known = [name for name in schema.columns if name in present]
        frame = storable(frame if known == frame.columns else frame[known])
        chunk = Chunk(first, facts, queries.coordinates, queries.years)
        return cls(frame, labels, chunk, Addition(first, len(facts), state.revision), queries.words)

    def applied_to(self, state: State) -> State:
        return state.extended(self.labels, self.chunk, [self.addition], self.words)

    def commit(self, store: Store, before: State, change: int) -> State:
        lesson = replace(self, addition=self.addition._replace(change=change))
        store.put_labels(self.labels, len(before.labels.names))
        store.put_words(self.words)
        store.put_addition(lesson.addition)
        store.put_cases(self.chunk, self.frame)
        return loading.settled(store, retention.enforced(store, lesson.applied_to(before)))


def prepare(
    state: State,
    frame: pl.DataFrame,
    label: object,
    normal: bool,
    scope: str | None,
    expires: Expiry | None,
) -> Lesson:
    state.require_cases()
    if state.schema.label is None:
        raise CasewiseError(
            "This case base has no labels, so there is no verdict to correct. Use `add`."
        )
    if frame.is_empty():
        raise CasewiseError("There are no records to teach.")
    lesson = Lesson.of(state, frame, label, normal)
    where = _scopes(state, frame, lesson.labels.is_normal[lesson.chunk.facts["label"]], scope)
    return replace(
        lesson, addition=lesson.addition._replace(scopes=where, expires=_moment(expires))
    )


def labels_of(
    layout: Layout, known: Labels, frame: pl.DataFrame, label: object, normal: bool
) -> tuple[Labels, Array]:
    """The labels with any new ones, and each record's."""
    column = str(layout.schema.label)
    if np.ndim(label):  # type: ignore[arg-type]
        raise CasewiseError(
            f"Give one label for all, or a {quoted(column)} column with one for each."
        )
    if label is not None and not value_key(label):
        raise CasewiseError("The label to teach is empty.")
    if label is not None:
        given, fine = [" ".join(str(label).split())], np.zeros(frame.height, np.int32)
    elif column in frame:
        given, fine = spelled(frame[column])
    else:
        raise CasewiseError(f"The records have no {quoted(column)} column. Give a label with --as.")
    names, numbers = layout.families.apply(given, fine, keep=True)
    for row in np.flatnonzero(numbers < 0)[:1]:
        problem = "is empty" if fine[row] < 0 else "belongs to no family"
        raise RowError(int(row), f"its label {problem}. Give it one, or leave the row out.")
    if normal and not any(known.normal):
        raise CasewiseError("This case base has no normal label. Build it again with --normal.")
    labels = known.plus(names, normal)
    if normal and (attacks := [name for name in names if not labels.means_normal(name)]):
        raise CasewiseError(f"{listed(attacks)} is known already, and not as normal.")
    if len(labels.names) > MOST_LABELS:
        raise CasewiseError(f"A case base holds at most {MOST_LABELS:,} labels.")
    return labels, np.array([labels.number(name) for name in names])[numbers]


def _scopes(state: State, frame: pl.DataFrame, is_normal: Array, wanted: str | None) -> list[str]:
    if wanted is not None:
        scope = scopes.parse(wanted, list(dict.fromkeys([*state.schema.columns, *frame.columns])))
        outside = ~scopes.Scopes().plus([scope]).holding(frame).all(axis=1)
        for row in np.flatnonzero(outside)[:1]:
            raise RowError(int(row), f"this record is outside the scope {quoted(wanted)}.")
        return [scope] * frame.height
    # One infected host's flow, taught as normal everywhere, would hide its like on every host.
    source = scopes.source_column(frame.columns) if is_normal.any() else None
    if source is None:
        return [scopes.EVERYWHERE] * frame.height
    return [
        scopes.only(source, host) if normal else scopes.EVERYWHERE
        for host, normal in zip(frame[source], is_normal, strict=True)
    ]


def _moment(expires: Expiry | None) -> float | None:
    """Seconds since 1970, from a time (UTC unless it says otherwise) or a span such as "30d"."""
    if expires is None:
        return None
    if isinstance(expires, timedelta):
        moment = time.time() + expires.total_seconds()
    elif isinstance(expires, datetime):
        moment = (expires if expires.tzinfo else expires.replace(tzinfo=UTC)).timestamp()
    elif span := re.fullmatch(r"(\d+\.?\d*) ?(s|m|h|d|w|min|hours?|days?|weeks?)", str(expires)):
        moment = time.time() + float(span[1]) * _UNITS[span[2][0]]
    else:
        try:
            moment = as_seconds(pl.Series("--expires", [str(expires)]))[0]
        except RowError as error:
            raise CasewiseError(f"{error.problem} Or give a span, like 12h or 30d.") from None
    if not time.time() < moment < 2e11:
        raise CasewiseError(f"The expiry {quoted(expires)} is not a time in the future.")
    return moment


def commit(store: Store, before: State, lesson: Lesson, note: str | None, who: str | None) -> State:
    chunk, labels, addition = lesson.chunk, lesson.labels, lesson.addition
    names = [labels.names[number] for number in np.unique(chunk.facts["label"])]
    summary = f"Taught {counted(len(chunk.facts), 'record')} as {listed(names, 4)}"
    if where := [scopes.shown(scope) for scope in dict.fromkeys(addition.scopes or ()) if scope]:
        summary += f", for {listed(where, 3)}"
    if addition.expires:
        summary += f", until {datetime.fromtimestamp(addition.expires, UTC):%Y-%m-%d %H:%M} UTC"
    return lesson.commit(store, before, store.log("teach", summary, note, who))
