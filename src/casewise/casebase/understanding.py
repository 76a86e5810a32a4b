"""What a table means: its label, its features, and how its rows may be split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import baseline
from casewise.casebase.labels import MOST_LABELS, Families, Labels, spelled
from casewise.casebase.model import Layout
from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, listed, quoted
from casewise.names import name_key
from casewise.similarity import roles
from casewise.similarity.declaration import Declaration
from casewise.similarity.equality import places
from casewise.similarity.features import Feature
from casewise.similarity.schema import infer
from casewise.tables.times import as_seconds
from casewise.traffic import context, flows
from casewise.weights import methods
from casewise.weights.costs import CostSource
from casewise.weights.examples import Examples
from casewise.weights.questionnaires import Sheets


@dataclass(frozen=True)
class Recipe:
    """The choices that `CaseBase.build` documents."""

    label: str | EllipsisType | None = ...
    normal: Sequence[object] | None = None
    ignore: Sequence[str] = ()
    use: Sequence[str] = ()
    categorical: Sequence[str] = ()
    families: Families = field(default_factory=Families)
    weights: str | None = None
    experts: Sheets | None = None
    costs: CostSource | None = None
    false_alarms: float = 0.01
    group_by: str | None = None
    time_by: str | None = None
    is_baseline: bool = False
    with_context: bool = True
    select: Any = None
    declared: Declaration = field(default_factory=Declaration)

    def __post_init__(self) -> None:
        if not 0 < self.false_alarms < 1:
            raise CasewiseError("--false-alarms is a share between 0 and 1, such as 0.01.")
        if self.group_by and self.time_by:
            raise CasewiseError("Validation can be split by group or by time, not by both.")
        if not isinstance(self.label, str | EllipsisType | None):
            raise CasewiseError("`label` is the name of a column, not its values.")
        _ = self.method

    @property
    def method(self) -> str:
        wanted = self.weights or ("equal" if self.is_baseline else None)
        return methods.chosen(
            wanted, self.experts is not None, self.is_baseline or self.label is not None
        )


@dataclass(frozen=True)
class Understood:
    table: pl.DataFrame
    """The rows that have a label."""
    layout: Layout
    labels: Labels
    rows: Examples
    """One for each row of the table."""
    declared: Declaration

    @property
    def normal(self) -> int:
        """A normal label or, if there is none, the commonest."""
        is_normal = self.labels.is_normal
        return int((is_normal if is_normal.any() else np.bincount(self.rows.label)).argmax())

    def with_features(self, kept: Sequence[int]) -> "Understood":
        schema = self.layout.schema
        features = tuple(schema.features[at] for at in kept)
        dropped = set(schema.names) - {feature.name for feature in features}
        aside = schema.aside | {
            name: roles.UNSELECTED for name in schema.columns if name in dropped
        }
        layout = replace(self.layout, schema=replace(schema, features=features, aside=aside))
        values = self.rows.values[list(kept)]
        rows = replace(self.rows, features=features, values=values, place=places(values))
        return replace(self, layout=layout, rows=rows)


def understand(table: pl.DataFrame, recipe: Recipe, positions: Array | None = None) -> Understood:
    """The table may be a sample of the rows, and then each example's `case` is its position."""
    if table.is_empty():
        raise CasewiseError("The table has no rows.")
    are_flows = recipe.with_context and flows.are_flows(table.columns)
    attacks: dict[str, int] = {}
    if are_flows:
        progress.report("Adding context")
        table = context.Window().extended(flows.respelled(table))
    if recipe.is_baseline:
        table, name, attacks = baseline.as_normal(
            table, recipe.label, recipe.families, recipe.normal, recipe.ignore
        )
        ignore = [column for column in recipe.ignore if name_key(column) != name_key(name)]
        recipe = replace(recipe, label=name, normal=None, families=Families(), ignore=ignore)
    label = roles.find_label(table) if recipe.label is ... else recipe.label
    label, group_by, time_by = (
        name and roles.find_columns([name], table.columns)[0]
        for name in (label, recipe.group_by, recipe.time_by)
    )
    labels, numbers, seen, left_out = _labelled(table, label, recipe)
    kept, left_out = np.flatnonzero(numbers >= 0), attacks or left_out
    table, numbers = table[kept] if left_out else table, numbers[kept]

    progress.report("Looking at the columns")
    weights = np.ones(len(kept))
    splitting = [name for name in (group_by, time_by) if name and name not in recipe.use]
    ignore = [*recipe.ignore, *splitting]
    declared = recipe.declared.on(table.columns)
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
            declared.kinds,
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
    rows = rows if positions is None else replace(rows, case=positions[kept])
    return Understood(table, layout, labels, rows, declared)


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
