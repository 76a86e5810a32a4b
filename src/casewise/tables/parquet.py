"""Parquet."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import polars as pl

from casewise.errors import CasewiseError
from casewise.tables.source import Batch, Source

_CELLS = 1 << 21


def recognises(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15")


def read(source: Source) -> Iterator[Batch]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with ExitStack() as stack:
        stream = source.stream
        if not stream.seekable():
            # The table of contents is at the end.
            stream = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source.stream, stream)
        try:
            file = ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            schema = file.schema_arrow
            source.check_width(len(schema))
            parts = file.iter_batches(max(1, _CELLS // max(len(schema), 1)), use_threads=False)
            start = 0
            for part in parts if file.metadata.num_rows else [schema.empty_table()]:
                # pandas saves its row numbers as a column.
                frame = pl.DataFrame(part).drop("__index_level_0__", strict=False)
                yield source.batch(frame, start + np.arange(frame.height), "row")
                start += frame.height
        except pa.ArrowException as error:
            raise CasewiseError(f"{source.name} is not whole Parquet: {error}") from None
