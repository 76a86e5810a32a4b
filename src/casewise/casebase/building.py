"""From a table to the first state of a case base."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import baseline
from casewise.casebase.labels import MOST_LABELS, Families, Labels, spelled
from casewise.casebase.model import Encoding, Layout, Model, Tuning
from casewise.casebase.scopes import source_column
from casewise.casebase.state import State, assemble
from casewise.casebase.store import FACTS, Chunk, Store
from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, counted, listed, quoted
from casewise.similarity import roles
from casewise.similarity.equality import twins
from casewise.similarity.features import Feature
from casewise.similarity.schema import infer
from casewise.tables.times import as_seconds
from casewise.traffic import context, flows
from casewise.weights import methods
from casewise.weights.costs import CostSource, cost_matrix
from casewise.weights.examples import Examples
from casewise.weights.fitting import fit
from casewise.weights.questionnaires import Sheets, read_panel


@dataclass(frozen=True)
class Recipe:
    """The choices that `CaseBase.build` documents."""

    label: str | EllipsisType | None
    normal: Sequence[object] | None
    ignore: Sequence[str]
    use: Sequence[str]
    categorical: Sequence[str]
    families: Families
    weights: str | None
    experts: Sheets | None
    costs: CostSource | None
    false_alarms: float
    group_by: str | None
    time_by: str | None
    is_baseline: bool
    with_context: bool


def prepare(table: pl.DataFrame, recipe: Recipe) -> tuple[State, Chunk, pl.DataFrame]:
    """The state, and the cases to store with their rows."""
    if not 0 < recipe.false_alarms < 1:
        raise CasewiseError("--false-alarms is a share between 0 and 1, such as 0.01.")
    if recipe.group_by and recipe.time_by:
        raise CasewiseError("Validation can be split by group or by time, not by both.")
    if table.is_empty():
        raise CasewiseError("The table has no rows.")
    are_flows = recipe.with_context and flows.are_flows(table.columns)
    attacks: dict[str, int] = {}
    if are_flows:
        progress.report("Adding context")
        table = context.Window().extended(flows.respelled(table))
    if recipe.is_baseline:
        table, name, attacks = baseline.as_normal(table, recipe.label, recipe.families)
        recipe = replace(
            recipe, label=name, normal=None, families=Families(), weights=recipe.weights or "equal"
        )
    label = roles.find_label(table) if recipe.label is ... else recipe.label
    label, group_by, time_by = (
        name and roles.find_columns([name], table.columns)[0]
        for name in (label, recipe.group_by, recipe.time_by)
    )
    method = methods.chosen(recipe.weights, recipe.experts is not None, label is not None)
    labels, numbers, seen, left_out = _labelled(table, label, recipe)
    kept, left_out = np.flatnonzero(numbers >= 0), attacks or left_out
    table, numbers = table[kept] if left_out else table, numbers[kept]

    progress.report("Looking at the columns")
    weights = np.ones(len(kept))
    splitting = [name for name in (group_by, time_by) if name and name not in recipe.use]
    ignore = [*recipe.ignore, *splitting]
    portable = {*flows.SCHEMA, *context.NAMES} if are_flows else None
    if are_flows and recipe.is_baseline:
        # With no labels to weigh them by, KDD's many windows would drown out all else.
        ignore += [name for name in context.WINDOW_NAMES if name not in recipe.use]
    try:
        schema, values = infer(
            table,
            label,
            numbers,
            weights,
            ignore,
            recipe.use,
            recipe.categorical,
            portable,
        )
        kind = _label_type(table[label]) if label and not recipe.families.rules else "text"
        layout = Layout(
            schema,
            kind,
            recipe.families,
            seen,
            left_out,
            recipe.false_alarms,
            group_by,
            time_by,
            are_flows,
        )
        rows = Examples.of_rows(schema.features, values, numbers, weights)
        rows = split(layout, rows, groups(layout, table))
    except RowError as error:
        raise RowError(int(kept[error.row]), error.problem) from None

    if recipe.is_baseline and (source := source_column(table.columns)):
        rows = replace(rows, isolation=baseline.isolation(rows, table[source]))
    panel = None
    if recipe.experts is not None:
        panel = read_panel(recipe.experts, schema, labels.names, numbers)
    costs = None if recipe.costs is None else cost_matrix(recipe.costs, labels.names, labels.names)
    fitted = fit(rows.merged(), methods.get(method, panel), labels.is_normal, recipe.false_alarms)
    tuning = Tuning(method, fitted.weights, fitted.calibration, len(kept), panel, costs)
    model = Model(layout, Encoding(fitted.space), tuning)

    progress.report("Indexing the cases")
    facts = np.zeros(len(kept), FACTS)
    facts["isolation"] = rows.isolation
    facts["label"], facts["twin"], facts["weight"] = numbers, twins(rows.place, numbers), weights
    chunk = Chunk(0, 1, facts, fitted.space.encode(values), rows.year)
    return assemble(1, model, labels, [chunk], len(kept), set(), None), chunk, storable(table)


def _labelled(
    table: pl.DataFrame, label: str | None, recipe: Recipe
) -> tuple[Labels, Array, tuple[str, ...], dict[str, int]]:
    """The labels, each row's or -1, those seen before mapping, and the rows left out."""
    if label is None:
        if recipe.normal or recipe.families.rules:
            raise CasewiseError("--normal and --families need a label column.")
        return Labels(("",), (False,)), np.zeros(table.height, np.int32), (), {}
    given, fine = spelled(table[label])
    names, numbers = recipe.families.apply(given, fine)
    if not names:
        cause = f"The families match none of {listed(given)}" if given else "It is empty"
        raise CasewiseError(f"No row has a label in {quoted(label)}. {cause}.")
    if len(names) > MOST_LABELS:
        raise CasewiseError(
            f"{quoted(label)} holds {len(names):,} different labels, and the limit is "
            f"{MOST_LABELS:,}. Is it the label column?"
        )
    wanted = recipe.normal and [recipe.families.family(str(name)) or name for name in recipe.normal]
    normal = roles.find_normal(names, wanted)
    left_out = Counter([*given, ""][number] for number in fine[numbers < 0])
    seen = tuple(given[number] for number in np.unique(fine[numbers >= 0]))
    return Labels(tuple(names), tuple(n in normal for n in names)), numbers, seen, dict(left_out)


def _label_type(column: pl.Series) -> str:
    dtype = column.dtype
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    return "truth" if dtype == pl.Boolean else "text"


def groups(layout: Layout, frame: pl.DataFrame) -> Array:
    """What validation keeps together: each row's time, or a number for its group."""
    if layout.group_by:
        return Feature("", "category").values(frame[layout.group_by])
    if clock := layout.time_by or "ts" * layout.are_flows:
        return as_seconds(frame[clock]).fill_null(np.inf).to_numpy()
    return np.zeros(frame.height)


def split(layout: Layout, rows: Examples, group: Array) -> Examples:
    """Attacks come in bursts, so on flows it is the latest of each label that are held out."""
    if layout.are_flows and not layout.time_by and not layout.group_by:
        frame = pl.DataFrame({"time": group, "label": rows.label})
        share = (pl.col("time").rank() - 0.5) / pl.len()
        return replace(
            rows, in_time=True, group=frame.select(share.over("label")).to_series().to_numpy()
        )
    return replace(rows, in_time=layout.time_by is not None, group=group)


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
    chunk: Chunk | None,
    rows: pl.DataFrame,
    note: str | None,
    who: str | None,
) -> None:
    progress.report("Storing the cases")
    model = state.model
    with store.database.transaction(writing=True):
        store.create()
        summary = f"Built from {counted(rows.height, 'row')}, with {model.tuning.method} weights"
        change = store.log("build", summary if chunk else "Made for rules", note, who)
        for name in ("layout", "encoding", "tuning"):
            store.put_document(change, name, getattr(model, name))
        store.put_labels(state.labels)
        if chunk:
            store.add_cases(chunk, rows)
        store.put_tree(change, state.engine.tiers[0].tree)
