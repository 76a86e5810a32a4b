"""Feature selection on a table as `build` would read it, with its honest score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from casewise.casebase import CaseBase
from casewise.casebase.understanding import Recipe, understand
from casewise.errors import CasewiseError
from casewise.selection.nesting import enough_rows, nested, selector_for
from casewise.selection.selectors import Selector
from casewise.similarity.schema import Schema
from casewise.weights.examples import Examples

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def select(
    table: pl.DataFrame, recipe: Recipe, selector: Selector, rows: int | None, is_nested: bool
) -> tuple[dict[str, Any], pl.DataFrame]:
    """The findings as plain data, and the table without the features that were not chosen."""
    found = understand(table, recipe)
    schema = found.layout.schema
    findings = _findings(schema, found.rows.merged(), found.normal, selector, rows, is_nested)
    return findings, found.table.drop(set(schema.names) - set(findings["features"]))


def search_path(base: CaseBase) -> dict[str, Any]:
    """What a forward search over a base's features finds. The base stays as it is."""
    state = base.state
    normal = int(state.labels.is_normal.argmax())
    return _findings(state.schema, base.examples(), normal, selector_for("forward"), None, False)


def built_path(base: CaseBase) -> dict[str, Any] | None:
    """The path that `build --select` took, if any."""
    layout = base.state.model.layout
    if not layout.selection:
        return None
    scores = {frozenset(names): score for names, score in layout.selection}
    chosen = {
        "features": layout.schema.names,
        "nested_score": None,
        "path": _steps(layout.selection),
    }
    return chosen | {"search_score": scores.get(frozenset(layout.schema.names))}


def _steps(path: Iterable[tuple[Sequence[str], float]]) -> list[dict[str, Any]]:
    steps, before = [], dict[str, None]()
    for names, score in path:
        now = dict.fromkeys(names)
        added, removed = (
            [n for n in one if n not in other] for one, other in ((now, before), (before, now))
        )
        steps.append({"size": len(now), "score": score, "added": added, "removed": removed})
        before = now
    return steps


def _findings(
    schema: Schema,
    examples: Examples,
    normal: int,
    selector: Selector,
    rows: int | None,
    is_nested: bool,
) -> dict[str, Any]:
    if not np.ptp(examples.label):
        raise CasewiseError("Selecting features takes at least two labels.")
    order = schema.table_order
    examples = replace(
        examples, features=tuple(schema.features[j] for j in order), values=examples.values[order]
    )
    examples = examples.take(
        np.arange(min(len(examples), rows or enough_rows(selector) or len(examples)))
    )
    result = nested(selector, examples, normal, is_nested)
    names = [schema.names[j] for j in order]
    return {
        "features": [names[j] for j in result.outcome.chosen],
        "out_of": len(names),
        "rows": len(examples),
        "search_score": result.outcome.score,
        "nested_score": result.score,
        "all_features_score": result.all_features,
        "folds": result.folds,
        "chosen_in_folds": {names[j]: count for j, count in result.chosen_in.most_common()},
        "path": _steps(
            ([names[j] for j in subset], score) for subset, score in result.outcome.path
        ),
    }


def path_figure(findings: dict[str, Any]) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure((8, 4.5), 120, layout="constrained")
    axes, steps = figure.subplots(), findings["path"]
    axes.plot(
        [s["size"] for s in steps],
        [s["score"] for s in steps],
        "o-",
        label="Search, on its own folds",
    )
    size = len(findings["features"])
    axes.plot(
        size, findings["search_score"], "o", ms=13, mfc="none", color="tab:orange", label="Chosen"
    )
    if findings["nested_score"] is not None:
        axes.plot(
            size, findings["nested_score"], "D", color="tab:red", label="Chosen, nested score"
        )
        label = f"All {findings['out_of']:,} features"
        axes.axhline(findings["all_features_score"], color="grey", linestyle="--", label=label)
    for step in steps if len(steps) <= 16 else ():
        if len(step["added"]) == 1:
            place, name = (step["size"], step["score"]), step["added"][0][:28]
            style: dict[str, Any] = {
                "rotation": -40,
                "va": "top",
                "fontsize": 7,
                "parse_math": False,
            }
            axes.annotate(name, place, (5, -7), textcoords="offset points", **style)
    axes.margins(0.12)
    axes.set(xlabel="Features", ylabel="Score")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure
