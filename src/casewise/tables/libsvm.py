"""LIBSVM's sparse format: `label 1:value 4:value`. What a line leaves out is 0."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from casewise.errors import quoted
from casewise.tables.source import Batch, Source

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE = re.compile(rf"(?:{_NUMBER}\s+)?(?:qid:\d+\s+)?\d+:{_NUMBER}(?:\s+\d+:|\s*#|$)")
_CELLS = 1 << 22


def recognises(source: Source) -> bool:
    return any(_LINE.match(line) for line in source.first_lines[:3])


def read(source: Source) -> Iterator[Batch]:
    """Columns are `label`, then `f1`, `f2`... up to the highest index so far."""
    lowest, highest = 1, 0
    for lines in source.lines():
        text = pl.col("text").str.replace(r"(#|```).*|qid:\d+", "")
        lines = lines.filter(text.str.contains(r"\S")).with_columns(text.str.extract_all(r"\S+"))
        tokens = lines.with_row_index("row").explode("text")
        is_label = pl.col("row").is_first_distinct() & ~pl.col("text").str.contains(":")
        pair = pl.col("text").str.split_exact(":", 1).struct
        entries = tokens.filter(~is_label).with_columns(
            index=pair[0].cast(pl.UInt32, strict=False),
            value=pair[1].cast(pl.Float64, strict=False),
        )
        broken = entries.filter(pl.col("index").is_null() | pl.col("value").is_null())
        for number, token in broken.select("number", "text").head(1).rows():
            raise source.error(number, f"{quoted(token)} is not a pair like 3:0.5.")
        rows, indices, values = (entries[name].to_numpy() for name in ("row", "index", "value"))
        lowest, highest = int(indices.min(initial=lowest)), int(indices.max(initial=highest))
        source.check_width(highest)
        names = [f"f{index}" for index in range(lowest, highest + 1)]
        labels = _labels(tokens.filter(is_label), lines.height)
        step = max(1, _CELLS // max(len(names), 1))
        for start in range(0, lines.height, step):
            numbers = lines["number"][start : start + step]
            part = slice(*np.searchsorted(rows, [start, start + step]))
            dense = np.zeros((len(numbers), len(names)), order="F")
            dense[rows[part] - start, indices[part] - lowest] = values[part]
            frame = pl.DataFrame(dense, names, orient="row").fill_nan(None)
            if labels.null_count() < len(labels):
                frame = frame.insert_column(0, labels[start : start + step])
            yield source.batch(frame, numbers, sparse=True)


def _labels(tokens: pl.DataFrame, count: int) -> pl.Series:
    text = pl.repeat(None, count, dtype=pl.String, eager=True).alias("label")
    text = text.scatter(tokens["row"], tokens["text"])
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        return text
    are_whole = ((numbers % 1 == 0) & (numbers.abs() <= 2**53)).all()
    return numbers.cast(pl.Int64) if are_whole else numbers
