"""From a table to the first state of a case base."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import baseline
from casewise.casebase.loading import assemble
from casewise.casebase.model import Encoding, Model, Tuning
from casewise.casebase.scopes import source_column
from casewise.casebase.state import State
from casewise.casebase.store import FACTS, Addition, Chunk, Store
from casewise.casebase.understanding import Recipe, Understood, understand
from casewise.compiling import Array
from casewise.errors import CasewiseError, counted
from casewise.similarity.equality import twins
from casewise.similarity.space import plain_space
from casewise.weights import methods
from casewise.weights.costs import cost_matrix
from casewise.weights.fitting import fit
from casewise.weights.profiles import Profiles, Weights
from casewise.weights.questionnaires import read_panel


def prepare(table: pl.DataFrame, recipe: Recipe) -> tuple[State, pl.DataFrame]:
    """The state, and its cases' rows."""
    found = understand(table, recipe)
    found, model = learn(found, recipe, found.rows.label)
    rows, facts = found.rows, np.zeros(len(found.rows), FACTS)
    progress.report("Indexing the cases")
    facts["label"], facts["twin"] = rows.label, twins(rows.place, rows.label)
    facts["weight"], facts["isolation"] = rows.mass, rows.isolation
    chunk = Chunk(0, facts, model.encoding.space.encode(rows.values), rows.year)
    return assemble(1, model, found.labels, chunk), storable(found.table)


def learn(found: Understood, recipe: Recipe, label_of: Array) -> tuple[Understood, Model]:
    """`label_of` is for all the cases, of which `found` may have a sample."""
    if recipe.select is not None:
        found = _selected(found, recipe.select, recipe.use)
    labels, rows, schema = found.labels, found.rows, found.layout.schema
    if recipe.is_baseline and found.table.height and (source := source_column(schema.columns)):
        plain = plain_space(rows.features, rows.values, rows.mass)
        isolation = baseline.isolation(plain, plain.encode(rows.values), found.table[source])
        found = replace(found, rows=replace(rows, isolation=isolation))
    panel = None
    if recipe.experts is not None:
        panel = read_panel(recipe.experts, schema, labels.names, label_of)
    costs = None if recipe.costs is None else cost_matrix(recipe.costs, labels.names, labels.names)
    pins = Profiles(found.declared.shares(schema.names))
    fitted = fit(
        found.rows.merged(),
        methods.get(recipe.method, panel),
        labels.is_normal,
        recipe.false_alarms,
        Weights(pins, pins),
        found.declared.aggregate,
    )
    tuning = Tuning(recipe.method, fitted.weights, fitted.calibration, len(label_of), panel, costs)
    return found, Model(found.layout, Encoding(fitted.space), tuning)


def _selected(found: Understood, how: Any, forced: Sequence[str]) -> Understood:
    """`how` is a method's name, or a selector."""
    from casewise.selection.nesting import enough_rows, selector_for
    from casewise.selection.problem import Problem

    if len(found.labels.names) < 2:
        raise CasewiseError("Selecting features takes at least two labels.")
    selector = selector_for(how, forced=forced) if isinstance(how, str) else how
    problem = Problem.of(found.rows.merged(), found.normal, enough_rows(selector))
    outcome, names = selector.run(problem), found.layout.schema.names
    path = tuple((tuple(names[j] for j in subset), score) for subset, score in outcome.path)
    return replace(found, layout=replace(found.layout, selection=path)).with_features(
        outcome.chosen
    )


def storable(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame in types that mean the same to whoever reads it back."""
    coded = [c for c in frame if c.dtype in (pl.Enum, pl.Categorical)]
    opaque = [pl.Series(c.name, list(map(str, c))) for c in frame if c.dtype == pl.Object]
    if not coded and not opaque:
        return frame
    return frame.with_columns(*(column.cast(pl.String) for column in coded), *opaque)


def write(
    store: Store,
    state: State,
    rows: Iterable[pl.DataFrame],
    note: str | None,
    who: str | None,
    additions: Sequence[Addition] = (),
) -> State:
    """Without `additions`, no case was taught."""
    progress.report("Storing the cases")
    model, cases = state.model, state.engine.cases
    with store.database.transaction(writing=True):
        store.create()
        count = counted(int(cases.live.sum()), "row")
        summary = f"Built from {count}, with {model.tuning.method} weights"
        change = store.log("build", summary if state.next_id else "Made for rules", note, who)
        for name in ("layout", "encoding", "tuning"):
            store.put_document(change, name, getattr(model, name))
        store.put_labels(state.labels)
        if state.next_id:
            for frame in rows:
                run = slice(first := store.next_id(), first + frame.height)
                store.put_cases(
                    Chunk(first, state.facts[run], cases.coordinates[run], cases.year[run]), frame
                )
            for addition in additions or [Addition(0, state.next_id, change)]:
                store.put_addition(addition)
        store.put_tree(state.engine.tiers[0].tree)
        return replace(state, snapshot=store.snapshot())
