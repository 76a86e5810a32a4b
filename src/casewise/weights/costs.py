"""What each kind of mistake costs."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, listed, quoted
from casewise.names import value_key
from casewise.tables import read
from casewise.tables.values import as_numbers

CostSource = str | os.PathLike[str] | Mapping[Any, Mapping[Any, float]]
"""A table with true labels down its first column and verdicts across, or costs[true][verdict]."""


def cost_matrix(source: CostSource, truths: Sequence[str], verdicts: Sequence[str]) -> Array:
    """[true label, verdict]. A right verdict that is left blank costs nothing."""
    name, rows = ("The costs", source) if isinstance(source, Mapping) else (source, _read(source))
    given = {
        (value_key(truth), value_key(verdict)): cost
        for truth, row in rows.items()
        for verdict, cost in row.items()
        if cost is not None
    }
    if lacking := [truth for truth in truths if value_key(truth) not in set(map(value_key, rows))]:
        raise CasewiseError(
            f"{name}: there is no row for {listed(lacking)}, only for {listed(rows)}."
        )
    matrix = np.zeros((len(truths), len(verdicts)))
    for (i, j), _ in np.ndenumerate(matrix):
        pair = value_key(truths[i]), value_key(verdicts[j])
        matrix[i, j] = given.get(pair, 0 if pair[0] == pair[1] else np.nan)
        if not 0 <= matrix[i, j] < np.inf:
            raise CasewiseError(
                f"{name}: the cost of calling {quoted(truths[i])} {quoted(verdicts[j])} must be a "
                "number from 0 up."
            )
    return matrix


def _read(path: str | os.PathLike[str]) -> dict[Any, dict[Any, float]]:
    columns = read(path, header=True).get_columns()
    worded = [at for at, column in enumerate(columns) if column.dtype == pl.String]
    is_last = worded == [len(columns) - 1] and value_key(columns[0].name) in map(
        value_key, columns[-1]
    )
    truths = columns.pop(-is_last)
    across = [re.sub(r"_\d+$", "", column.name) for column in columns]
    repeats = [c.name for c, n in zip(columns, across, strict=True) if n != c.name and n in across]
    keys = list(map(value_key, truths))
    if repeats := [n for n in repeats if value_key(n) not in keys] or [
        k for k in keys if keys.count(k) > 1
    ]:
        raise CasewiseError(f"{path} has the label {quoted(repeats[0].removesuffix('_2'))} twice.")
    parsed = [as_numbers(column.cast(pl.String)) for column in columns]
    # What is no number must not pass for a blank.
    numbers = pl.DataFrame([found.set(wrong, np.nan) for found, wrong in parsed])
    return dict(zip(truths, numbers.to_dicts(), strict=False))
