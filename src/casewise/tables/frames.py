"""Whatever holds the caller's records, as one Polars frame."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from casewise.errors import CasewiseError
from casewise.names import distinct, name_key
from casewise.tables.values import positional

Records = Any
"""A Polars or pandas frame, an Arrow table, a NumPy array, a list of dicts, or one dict."""

_PLAIN: dict[type | None, Any] = {
    int: pl.Int64,
    float: pl.Float64,
    str: pl.String,
    bool: pl.Boolean,
}


def as_frame(records: Records, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Convert records. An array's columns get `names` if the count fits, else column_1..."""
    if isinstance(records, pl.DataFrame):
        return records
    if isinstance(records, pl.LazyFrame):
        return records.collect()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(records, pandas.Series):
        records = records.to_dict()
    if pandas and isinstance(records, pandas.DataFrame):
        return _from_pandas(records)
    if isinstance(records, Mapping):
        if records and all(np.ndim(value) == 1 for value in records.values()):
            if len(set(map(len, records.values()))) > 1:
                raise CasewiseError("The columns of the records differ in length.")
            return pl.DataFrame(
                [as_column(str(name), list(cells)) for name, cells in records.items()]
            )
        return from_dicts([records])
    if isinstance(records, list | tuple) and all(isinstance(row, Mapping) for row in records):
        return from_dicts(records)
    if hasattr(records, "__arrow_c_stream__"):
        return pl.DataFrame(records)
    array = np.asarray(records, dtype=object if isinstance(records, list | tuple) else None)
    if array.dtype.names:
        return pl.DataFrame(array)
    if array.ndim != 2:
        raise CasewiseError(
            "Records must be a frame, an Arrow table, a 2-D array or a list of dicts, "
            f"not {type(records).__name__}. To use a file, pass casewise.read(path)."
        )
    if names is None or len(names) != array.shape[1]:
        names = positional(array.shape[1])
    if array.dtype == object:
        return pl.DataFrame(list(map(as_column, names, array.T.tolist())))
    return pl.DataFrame(array, list(names), orient="row")


def from_dicts(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    keys = dict.fromkeys(key for record in records for key in record)
    return pl.DataFrame([as_column(str(key), [row.get(key) for row in records]) for key in keys])


def as_column(name: str, values: list[Any]) -> pl.Series:
    """Python values as a column. A mix of numbers and words becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= _PLAIN.keys() or (float in kinds and len(kinds) > 1):
        values = [_plain(value) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    try:
        if len(kinds) <= 1 or kinds == {int, float}:
            dtype = pl.Float64 if float in kinds else _PLAIN.get(next(iter(kinds), None))
            if (column := pl.Series(name, values, dtype)).dtype != pl.Object:
                return column
    except (OverflowError, TypeError):
        pass  # Integers beyond 64 bits keep their digits as text.
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    return None if isinstance(value, float) and value != value else value


def _from_pandas(frame: Any) -> pl.DataFrame:
    unnamed = list(frame.columns) == list(range(frame.shape[1]))
    names = positional(frame.shape[1]) if unnamed else distinct(map(str, frame.columns))
    return pl.DataFrame(
        [_from_series(n, c) for n, (_, c) in zip(names, frame.items(), strict=True)]
    )


def _from_series(name: str, column: Any) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, np.dtype) and kind.kind in "Mm":
        return pl.Series(name, column.to_numpy().astype(f"{kind.kind}8[us]"))
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    if str(kind).startswith(("str", "Int", "UInt", "Float", "boolean", "datetime64")):
        return pl.Series(name, pl.from_pandas(column))
    return as_column(name, column.tolist())


def common_types(schemas: Iterable[pl.Schema]) -> dict[str, pl.DataType]:
    """For each column, a type that loses nothing from any of the tables."""
    seen: dict[str, set[pl.DataType]] = {}
    for schema in schemas:
        for name, dtype in schema.items():
            seen.setdefault(name, set()).add(dtype)

    def common(dtypes: set[pl.DataType]) -> pl.DataType:
        dtypes = dtypes - {pl.Null()} or dtypes
        if len(dtypes) == 1:
            return next(iter(dtypes))
        if all(dtype.is_numeric() for dtype in dtypes):
            return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
        if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
            return pl.Datetime("us")
        return pl.String()

    return {name: common(dtypes) for name, dtypes in seen.items()}


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table under another, with all their columns."""
    with suppress(pl.exceptions.PolarsError):  # Most often they have the same columns and types.
        return pl.concat(frames)
    # A column with no values has no say in its type.
    types = common_types(
        pl.Schema({c.name: pl.Null if c.null_count() == len(c) else c.dtype for c in frame})
        for frame in frames
    )
    cast = [frame.cast({name: types[name] for name in frame.columns}) for frame in frames]
    return pl.concat(cast, how="diagonal")


def with_exactly(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """These columns in this order. Those that the frame lacks are empty."""
    if frame.columns == list(columns):
        return frame
    lacking = set(columns) - set(frame.columns)
    return frame.with_columns(pl.lit(None).alias(name) for name in lacking)[list(columns)]


def beside(
    before: list[pl.Series], given: Iterable[pl.Series], after: list[pl.Series], prefix: str
) -> pl.DataFrame:
    """The user's columns between ours. Any of theirs that has one of our names gets `prefix`."""
    theirs, ours = list(given), {name_key(column.name) for column in [*before, *after]}
    taken = ours | {name_key(column.name) for column in theirs}
    for at, column in enumerate(theirs):
        if name_key(name := column.name) in ours:
            while name_key(name) in taken:
                name = prefix + name
            theirs[at] = column.alias(name)
    return pl.DataFrame([*before, *theirs, *after])


def distinct_cells(column: pl.Series) -> tuple[list[object], np.ndarray]:
    """Cells to look at once each, and which of them each row holds."""
    if len(column) <= 64:
        return column.to_list(), np.arange(len(column))
    text = column.cast(pl.String)
    cells = text.drop_nulls().unique()
    codes = text.cast(pl.Enum(cells)).to_physical().cast(pl.Int64).fill_null(len(cells))
    return [*cells.to_list(), None], codes.to_numpy()
