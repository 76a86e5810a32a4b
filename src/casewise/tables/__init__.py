"""Files in and out."""

from casewise.tables.frames import Records, as_frame
from casewise.tables.reading import as_batches, gather, read, scan
from casewise.tables.source import Batch, ReadOptions
from casewise.tables.writing import write

__all__ = [
    "Batch",
    "ReadOptions",
    "Records",
    "as_batches",
    "as_frame",
    "gather",
    "read",
    "scan",
    "write",
]
