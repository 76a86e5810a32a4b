"""Building from more rows than should be held as a table.

The rows wait on disk. Weights are learned on a sample, and then every row is encoded and indexed.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import baseline, building, sampling
from casewise.casebase.labels import MOST_LABELS, spelled
from casewise.casebase.loading import assemble
from casewise.casebase.model import Model
from casewise.casebase.scopes import source_column
from casewise.casebase.state import State
from casewise.casebase.store import FACTS, Chunk, Store
from casewise.casebase.understanding import Recipe, Understood, groups, understand
from casewise.compiling import Array, ahead
from casewise.errors import CasewiseError, ColumnsError, listed
from casewise.names import name_key, value_key
from casewise.retrieval.tiers import with_room
from casewise.similarity import roles
from casewise.similarity.equality import places, twins
from casewise.tables import Batch, gather
from casewise.tables.frames import beside, with_exactly
from casewise.traffic import context, flows
from casewise.weights.calibration import Readings
from casewise.weights.trials import Trial, queries_of

_ROWS = 100_000


def build(
    store: Store, batches: Iterator[Batch], recipe: Recipe, note: str | None, who: str | None
) -> State:
    head, count = [], 0
    while count <= sampling.LARGE and (batch := next(batches, None)):
        head.append(batch)
        count += batch.frame.height
    if count <= sampling.LARGE:
        with gather(head).locating() as table:
            head.clear()
            state, table = building.prepare(table, recipe)
        return building.write(store, state, [table], note, who)
    beside_it = store.database.path and store.database.path.parent
    with tempfile.TemporaryDirectory(dir=beside_it) as folder:
        spool = _Spool(Path(folder), recipe, gather(head).frame)
        for batch in ahead(chain((head.pop(0) for _ in range(len(head))), batches)):
            spool.add(batch)
        state, rows = _prepare(spool, recipe)
        return building.write(store, state, ahead(rows), note, who)


class _Spool:
    """The rows, with their context, and the label that each was given."""

    def __init__(self, folder: Path, recipe: Recipe, start: pl.DataFrame) -> None:
        self._folder, self._window = folder, context.Window()
        self._are_flows = recipe.with_context and flows.are_flows(start.columns)
        self._parts: list[Batch] = []
        self._codes: list[Array] = []
        self._keys = {"": 0}
        self.names = [""]
        self.label = recipe.label if isinstance(recipe.label, str) else None
        if recipe.is_baseline:
            self.label = baseline.label_column(start.columns, recipe.label, recipe.ignore)
        elif recipe.label is ...:
            self.label = roles.find_label(start)
        self.label = self.label and roles.find_columns([self.label], start.columns)[0]

    def add(self, whole: Batch) -> None:
        for start in range(0, height := whole.frame.height, _ROWS):
            batch = (
                whole
                if height <= _ROWS
                else whole.take(np.arange(start, min(start + _ROWS, height)))
            )
            with batch.locating() as frame:
                if self._are_flows and not flows.are_flows(frame.columns):
                    raise ColumnsError("These are no flows, unlike the rows before them.")
                frame = self._window.extended(flows.respelled(frame)) if self._are_flows else frame
                self._codes.append(self._coded(frame))
            building.storable(frame).write_ipc(
                self._folder / str(len(self._parts)), compression="lz4"
            )
            self._parts.append(replace(batch, frame=pl.DataFrame()))

    def _coded(self, frame: pl.DataFrame) -> Array:
        own = [name for name in frame.columns if name_key(name) == name_key(self.label or "")]
        if not self.label or not own:
            return np.zeros(frame.height, np.int32)
        given, numbers = spelled(frame[own[0]])
        for name in given:
            if self._keys.setdefault(value_key(name), len(self.names)) == len(self.names):
                self.names.append(name)
        if len(self.names) > 10 * MOST_LABELS:
            raise CasewiseError(
                f"{listed([self.label])} holds too many labels. Is it the label column?"
            )
        return np.array([*(self._keys[value_key(name)] for name in given), 0], np.int32)[numbers]

    @property
    def codes(self) -> Array:
        """[row]: a position in `names`."""
        return np.concatenate(self._codes)

    def some(self, wanted: Array) -> Iterator[Batch]:
        start = 0
        for at, (part, codes) in enumerate(zip(self._parts, self._codes, strict=True)):
            batch = replace(part, frame=pl.read_ipc((self._folder / str(at)).read_bytes()))
            here, start = wanted[start : start + len(codes)], start + len(codes)
            if here.any():
                yield batch if here.all() else batch.take(np.flatnonzero(here))


def _prepare(spool: _Spool, recipe: Recipe) -> tuple[State, Iterator[pl.DataFrame]]:
    progress.report("Drawing a sample")
    codes = spool.codes
    families = recipe.families.apply(spool.names, np.arange(len(spool.names)))[1]
    in_sample = sampling.drawn((families + 1)[codes])
    # With one row of every label in it, the sample shows what becomes of each.
    in_sample[np.unique(codes, return_index=True)[1]] = True
    sampled, numbers = np.flatnonzero(in_sample), np.full(len(spool.names), -1, np.int32)
    with gather(spool.some(in_sample)).locating() as table:
        found = understand(table, replace(recipe, label=spool.label), sampled)
    numbers[codes[found.rows.case]] = found.rows.label
    is_case, label = numbers[codes] >= 0, numbers[codes][numbers[codes] >= 0]
    counts = zip(spool.names, np.bincount(codes).tolist(), numbers, strict=False)
    left_out = {name: count for name, count, number in counts if count and number < 0}
    ids = (np.cumsum(is_case) - 1)[found.rows.case]
    layout = replace(found.layout, left_out=left_out)
    found = replace(found, table=table.clear(), layout=layout, rows=replace(found.rows, case=ids))
    del table, codes
    found, model = building.learn(found, recipe, label)
    found = _held_out(found)

    def cases() -> Iterator[Batch]:
        schema = model.layout.schema
        for batch in spool.some(is_case):
            frame = batch.with_zeros(schema.names).frame
            if recipe.is_baseline:
                normal = pl.repeat("normal", frame.height, eager=True).alias(str(schema.label))
                frame = beside([], frame, [normal], "original_")
            yield replace(batch, frame=_fitted(model, frame))

    model, stock, usable = _encoded(model, ahead(cases()), label, recipe, found)
    progress.report("Indexing the cases")
    state = assemble(1, model, found.labels, stock)
    if len(found.rows):
        state = _calibrated(state, found, usable)
    return state, (batch.frame for batch in cases())


def _held_out(found: Understood) -> Understood:
    examples = found.rows.merged()
    return replace(
        found, rows=examples.take(next(iter(examples.held_out()), np.zeros(0, np.int64)))
    )


def _fitted(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    return with_exactly(model.layout.schema.conform(frame), model.layout.schema.columns)


def _encoded(
    model: Model, batches: Iterable[Batch], label: Array, recipe: Recipe, held: Understood
) -> tuple[Model, Chunk, Array]:
    """Also the cases that validation may use: those that would not give the held-out ones away."""
    count, space = len(label), model.encoding.space
    coordinates = with_room((count, len(space.scales)), np.dtype(np.float32))
    place, group, hosts = np.empty(count, np.uint64), np.empty(count), []
    source, start = source_column(model.layout.schema.columns) if recipe.is_baseline else None, 0
    for batch in batches:
        progress.report(f"Encoding: {start:,} of {count:,} rows")
        with batch.locating() as frame:
            if words := model.layout.schema.new_words(frame):
                model = replace(model.plus(words), words=0)
            run, values = slice(start, start + frame.height), model.layout.schema.values(frame)
            coordinates[run], place[run] = space.encode(values), places(values)
            group[run], start = groups(model.layout, frame), run.stop
            hosts += [frame[source].cast(pl.String).hash()] if source else []
    facts = np.zeros(count, FACTS)
    facts["label"], facts["twin"], facts["weight"] = label, twins(place, label), 1
    if hosts:
        facts["isolation"] = baseline.isolation(space, coordinates, pl.concat(hosts))
    stock = Chunk(0, facts, coordinates, np.full(count, np.nan))
    return model, stock, _apart(model, held, label, place, group)


def _apart(model: Model, held: Understood, label: Array, place: Array, group: Array) -> Array:
    ids, layout = held.rows.case, model.layout
    is_near = pl.Series(place).is_in(pl.Series(place[ids]).implode()).to_numpy()
    if layout.group_by:
        return ~is_near & ~np.isin(group, group[ids])
    if not held.rows.in_time or not len(ids):
        return ~is_near
    earliest = np.full(len(held.labels.names), group[ids].min() if layout.time_by else np.inf)
    np.minimum.at(earliest, label[ids], group[ids])
    return ~is_near & (group < earliest[label])


def _calibrated(state: State, held: Understood, usable: Array) -> State:
    """Among all the cases, records lie nearer to their precedents than they did in the sample."""
    progress.report("Calibrating on all the cases")
    tuning = state.model.tuning
    space = state.model.encoding.space
    budget = state.model.layout.false_alarms
    trial = Trial(
        space, held.rows, held.rows, state.engine.changed(live=usable), queries_of(held.rows, space)
    )
    readings = Readings.of([trial], tuning.calibration.vote, state.labels.is_normal)
    calibration = replace(tuning.calibration, alarm=readings.alarm(budget, budget))
    return replace(
        state, model=replace(state.model, tuning=replace(tuning, calibration=calibration))
    )
