"""Feature selection on a table as `build` would read it, with its honest score."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase.understanding import Recipe, understand
from casewise.errors import CasewiseError
from casewise.selection.nesting import enough_rows, nested
from casewise.selection.selectors import Selector
from casewise.tables import figures


def select(
    table: pl.DataFrame, recipe: Recipe, selector: Selector, rows: int | None, is_nested: bool
) -> tuple[dict[str, Any], pl.DataFrame]:
    """The findings as plain data, and the table without the features that were not chosen."""
    found = understand(table, recipe)
    schema = found.layout.schema
    if len(found.labels.names) < 2:
        raise CasewiseError("Selecting features takes at least two labels.")
    order, examples = schema.table_order, found.rows.merged()
    examples = replace(
        examples, features=tuple(schema.features[j] for j in order), values=examples.values[order]
    )
    examples = examples.take(
        np.arange(min(len(examples), rows or enough_rows(selector) or len(examples)))
    )
    result, names = (
        nested(selector, examples, found.normal, is_nested),
        [schema.names[j] for j in order],
    )
    chosen, steps, before = [names[j] for j in result.outcome.chosen], [], set[int]()
    for subset, score in result.outcome.path:
        added, removed = (
            [names[j] for j in sorted(part)]
            for part in (set(subset) - before, before - set(subset))
        )
        steps.append({"size": len(subset), "score": score, "added": added, "removed": removed})
        before = set(subset)
    findings = {
        "features": chosen,
        "out_of": len(names),
        "rows": len(examples),
        "search_score": result.outcome.score,
        "nested_score": result.score,
        "all_features_score": result.all_features,
        "folds": result.folds,
        "chosen_in_folds": {names[j]: count for j, count in result.chosen_in.most_common()},
        "path": steps,
    }
    return findings, found.table.drop(set(names) - set(chosen))


def plot_path(findings: dict[str, Any], path: str | Path) -> None:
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
    axes.plot(size, findings["search_score"], "o", ms=13, mfc="none", color="black", label="Chosen")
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
    figures.save(figure, path)
