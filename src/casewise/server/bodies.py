"""Records from a request's body: JSON, or a file in any format that casewise reads."""

import gzip
import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl
from pydantic_core import from_json
from starlette.requests import Request

from casewise.errors import CasewiseError
from casewise.server.guard import LARGEST_JSON, limit_of, too_large
from casewise.tables import Batch, ReadOptions, as_frame, gather
from casewise.tables.reading import explaining, filled
from casewise.tables.source import Source
from casewise.traffic.reading import batches_of

_IN_MEMORY, _HEAD, _GZIP = 1 << 23, 1 << 16, b"\x1f\x8b"
_EXPANSION = 16
"""As a table in memory, a body may take this many times its limit."""

_OBJECT = {"type": "object", "additionalProperties": True}
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_JSON = {"application/json": {"schema": {"anyOf": [{"type": "array", "items": _OBJECT}, _OBJECT]}}}
FILE = {"requestBody": {"required": True, "content": _FILE}}
RECORDS = {"requestBody": {"required": True, "content": _JSON | _FILE}}


def parsed(content: bytes) -> Any:
    try:
        return from_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise CasewiseError(f"The body is not JSON: {error}.") from None


class Body:
    """It is read once, by `batches` or `whole`."""

    def __init__(self, file: IO[bytes], limit: int, name: str, options: ReadOptions) -> None:
        self._file, self._limit, self.name, self._options = file, limit, name, options
        self.size = file.tell()
        file.seek(0)

    @classmethod
    async def of(cls, request: Request, name: str, options: ReadOptions) -> "Body":
        file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        try:
            async for part in request.stream():
                file.write(part)
        except BaseException:
            file.close()
            raise
        return cls(file, limit_of(request.url.path), name, options)

    def close(self) -> None:
        self._file.close()

    __del__ = close

    def _head(self) -> bytes:
        self._file.seek(0)
        head = self._file.read(_HEAD)
        self._file.seek(0)
        return head

    def unpack(self) -> None:
        """Refuse what would unpack past the limit, before any of it is parsed."""
        with explaining(self.name, self._options):
            if self._head().startswith(_GZIP):
                with self._file as packed, gzip.GzipFile(fileobj=packed, mode="rb") as stream:
                    self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
                    while (part := stream.read(1 << 22)) and self._file.tell() <= self._limit:
                        self._file.write(part)
                self.size = self._file.tell()
            if max(self.size, _unpacked_size(self._file, self._head(), self._limit)) > self._limit:
                raise too_large(self._limit)

    def batches(self) -> Iterator[Batch]:
        try:
            self.unpack()
            head, size = self._head(), 0
            with explaining(self.name, self._options):
                source = Source(self.name, self._file, head, self._options)
                for batch in (
                    _json(source) if _is_json(head, self.size) else filled(source, batches_of)
                ):
                    if (
                        size := size + int(batch.frame.estimated_size())
                    ) > _EXPANSION * self._limit:
                        raise too_large(self._limit)
                    yield batch
        finally:
            self.close()

    def whole(self) -> Batch:
        return gather(self.batches())


def _is_json(head: bytes, size: int) -> bool:
    """An array, or one object. Several objects are JSON Lines, which has its own reader."""
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if (
        start.startswith(b"{")
        and size <= _HEAD
        and b'"event_type"' not in head
        and b'"id.orig_h"' not in head
    ):
        with suppress(CasewiseError):
            return isinstance(parsed(head), dict)
    return start.startswith(b"[") and start[1:].lstrip()[:1] in (b"{", b"]")


def _json(source: Source) -> Iterator[Batch]:
    content = source.stream.read()
    # Polars is the faster, but would recurse without limit on nesting.
    if len(content) > LARGEST_JSON // 16 and content.count(b"[") == 1:
        with suppress(pl.exceptions.PolarsError):
            yield Batch(_flat_objects(content), [])
            return
    records = parsed(content)
    records = records if isinstance(records, list) else [records]
    if not all(isinstance(record, dict) for record in records):
        raise CasewiseError("Send a record as a JSON object, or several as an array of objects.")
    source.check_width(len(names := {name for record in records for name in record}))
    if len(names) * len(records) > _EXPANSION * len(content):
        raise CasewiseError("The records have too few of their fields in common to be a table.")
    yield Batch(as_frame(records), [])


def _flat_objects(content: bytes) -> pl.DataFrame:
    import pyarrow as pa
    from pyarrow import json

    lines = content.strip()[1:-1].replace(b"},", b"}\n")
    try:
        if lines.count(b"{") == lines.count(b"}\n") + 1:
            return pl.DataFrame(json.read_json(io.BytesIO(lines)))
    except pa.ArrowException:
        pass
    raise pl.exceptions.ComputeError


def _unpacked_size(file: IO[bytes], head: bytes, limit: int) -> int:
    """Of a workbook or of Parquet. A damaged one is left for its reader to name."""
    if head.startswith(b"PK"):
        with suppress(zipfile.BadZipFile):
            return sum(part.file_size for part in zipfile.ZipFile(file).infolist())
    if not head.startswith(b"PAR1"):
        return 0
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow.parquet import ParquetFile

    with suppress(pa.ArrowException, OSError):
        facts, size = ParquetFile(file).metadata, 0
        for group in map(facts.row_group, range(facts.num_row_groups)):
            columns = list(map(group.column, range(group.num_columns)))
            size += sum(max(each.total_uncompressed_size, each.num_values) for each in columns)
        texts = [each.path for each in facts.schema if each.physical_type == "BYTE_ARRAY"]
        if size > limit or not texts:
            return size
        # One long text can stand once in the file for every row.
        spelled = 0
        for part in ParquetFile(file, read_dictionary=texts).iter_batches(columns=texts):
            for column in (each for each in part.columns if pa.types.is_dictionary(each.type)):
                lengths = compute.binary_length(column.dictionary).take(column.indices)
                spelled += compute.sum(lengths).as_py() or 0
        return max(size, spelled // _EXPANSION)
    return 0
