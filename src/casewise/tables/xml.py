"""XML: a row for each `case` element or, if there is none, for each child of the root.

A document type is refused, and with it every entity that could grow or fetch anything.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.parsers import expat

import polars as pl

from casewise.errors import CasewiseError, RowError, quoted, unknown
from casewise.names import name_key
from casewise.tables.frames import as_column
from casewise.tables.jsonlines import DEEPEST
from casewise.tables.source import CHUNK, LONGEST_LINE, Batch, Source
from casewise.tables.values import Typist

_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64, pl.String, pl.Boolean, pl.Null),
        *(pl.Date, pl.Time, pl.Datetime, pl.Duration),
    )
}
_FORBIDDEN = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_ESCAPES |= {space: f"&#{ord(space)};" for space in "\r\n\t"}
_BY_CODE = str.maketrans(_ESCAPES)
_BATCH_CELLS = 500_000


def recognises(source: Source) -> bool:
    start = "".join(source.first_lines[:3])
    return bool(re.match(r"<[?!]|<[\w:.-]+(\s[^<>]*)?>\s*<", start))


def read(source: Source) -> Iterator[Batch]:
    document = Document(source)
    for batch, marks in document.batches():
        if "casewise" in document.root and "case_id" not in batch.frame:
            ids = pl.Series("case_id", [each.get("id") for each in marks], pl.String)
            batch.frame.insert_column(0, ids.cast(pl.Int64, strict=False))
        yield batch


class Document:
    def __init__(self, source: Source) -> None:
        self.root: dict[str, str] = {}
        """The root's attributes."""
        self.model: dict[str, str] = {}
        """An exported case base's parts, by name."""
        self._source, self._typist = source, Typist(source.options.decimal)
        self._has_cases = bool(
            re.search(r"(?i)<case[\s>/]|casewise=", "\n".join(source.first_lines))
        )
        self._types: dict[str, dict[str, str]] = {}
        self._open: list[tuple[str, dict[str, str]]] = []
        self._text: list[str] = []
        self._rows: list[dict[str, str]] = []
        self._marks: list[dict[str, str]] = []
        self._lines: list[int] = []
        self._row: dict[str, str] = {}
        self._row_depth = self._line = self._events = 0
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        parser.StartDoctypeDeclHandler = self._refuse

    def _error(self, problem: str) -> CasewiseError:
        return self._source.error(self._parser.CurrentLineNumber, problem)

    def _refuse(self, *_: object) -> None:
        raise self._error("a DOCTYPE is not allowed. Remove it.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        depth = len(self._open)
        if depth > DEEPEST:
            raise self._error(f"the limit on nesting is {DEEPEST} levels.")
        self._text.clear()
        self._events += 1
        if self._row_depth:
            self._open.append((attributes.get("name", tag), attributes))
            return
        self._open.append((tag, attributes))
        if not depth:
            self.root = attributes
        elif tag.casefold() == "case" if self._has_cases else depth == 1:
            self._row_depth, self._line = depth + 1, self._parser.CurrentLineNumber
            own = {} if "casewise" in self.root else attributes
            self._row = {name: value for name, value in own.items() if ":" not in name}
        elif tag == "column" and "casewise" in self.root:
            self._types[attributes.get("name", "")] = attributes

    def _end(self, tag: str) -> None:
        name, attributes = self._open.pop()
        text, depth = "".join(self._text), len(self._open)
        self._text.clear()
        if self._row_depth == depth + 1:
            self._row_depth = 0
            self._rows.append(self._row)
            self._marks.append(attributes)
            self._lines.append(self._line)
        elif not self._row_depth:
            if tag == "part":
                self.model[attributes.get("name", "")] = text
        elif self._types:
            name = name if name in self._types else self._column(name)
            self._put(name, self._unescaped(text) if "escaped" in attributes else text)
        else:
            name = ".".join([*(outer for outer, _ in self._open[self._row_depth :]), name])
            if text.strip() or "value" in attributes:
                self._put(name, attributes.get("value", text))
            for key in attributes.keys() - {"name", "value"}:
                if ":" not in key:
                    self._put(f"{name}.{key}", attributes[key])

    def _column(self, name: str) -> str:
        for known in self._types:
            if name_key(known) == name_key(name):
                return known
        raise self._error(str(unknown("column", name, self._types)))

    def _unescaped(self, text: str) -> str:
        try:
            return json.loads(f'"{text}"')
        except ValueError:
            raise self._error("an escaped value is not written as in JSON.") from None

    def _put(self, name: str, text: str) -> None:
        if name in self._row:
            raise self._error(f"{quoted(name)} is given twice in one row. Is this a table?")
        self._row[name] = text

    def batches(self) -> Iterator[tuple[Batch, list[dict[str, str]]]]:
        """Rows, and the attributes of their elements."""
        encoding, stream = self._source.options.encoding, self._source.stream
        content: Any = io.TextIOWrapper(stream, encoding) if encoding else stream
        quiet, count = 0, 0
        with content:
            while True:
                before, chunk = self._events, content.read(CHUNK)
                self._feed(chunk)
                quiet = quiet + len(chunk) if self._events == before else 0
                if quiet > LONGEST_LINE and (self._row_depth or "casewise" not in self.root):
                    raise self._error(f"a value is over the limit of {LONGEST_LINE:,} characters.")
                if self._rows and (not chunk or self._events - count > _BATCH_CELLS):
                    yield self._batch(), self._marks
                    self._rows, self._marks, self._lines, count = [], [], [], self._events
                if not chunk:
                    return

    def _feed(self, chunk: Any) -> None:
        try:
            self._parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            problem = f"this is not sound XML ({expat.ErrorString(error.code)})."
            raise self._source.error(error.lineno, problem) from None
        except CasewiseError:
            raise
        except (ValueError, LookupError):
            raise self._error("name the file's text encoding with --encoding.") from None

    def _batch(self) -> Batch:
        names = list(dict.fromkeys([*self._types, *(name for row in self._rows for name in row)]))
        self._source.check_width(len(names))
        columns = [pl.Series(n, [row.get(n) for row in self._rows], pl.String) for n in names]
        batch = self._source.batch(pl.DataFrame(columns), self._lines)
        if not self._types:
            return self._typist.convert(batch, names)
        with batch.locating():
            typed = [_typed(column, self._types.get(column.name, {})) for column in columns]
        return Batch(pl.DataFrame(typed), batch.places)


def _typed(text: pl.Series, column: Mapping[str, str]) -> pl.Series:
    name, unit = column.get("type", "String"), column.get("unit", "us")
    kind = _TYPES.get(name, pl.String)
    try:
        if name == "JSON":
            return as_column(text.name, [cell and json.loads(cell) for cell in text])
        if kind == pl.Datetime:
            typed = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit=unit, strict=False)  # type: ignore[arg-type]
            if zone := column.get("zone"):
                typed = typed.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        elif kind == pl.Date:
            typed = text.str.to_date("%Y-%m-%d", strict=False)
        elif kind == pl.Time:
            typed = text.str.to_time("%H:%M:%S%.f", strict=False)
        elif kind == pl.Boolean:
            typed = text.replace_strict({"true": True, "false": False}, default=None)
        elif kind == pl.Duration:
            typed = text.cast(pl.Int64, strict=False).cast(pl.Duration(unit))  # type: ignore[arg-type]
        else:
            typed = text.cast(kind, strict=False) if kind != pl.Null else text
    except (ValueError, RecursionError, pl.exceptions.PolarsError):
        raise RowError(0, f"{quoted(text.name)} cannot be read as {name}.") from None
    for row in (typed.is_null() & text.is_not_null()).arg_true().head(1):
        raise RowError(row, f"{quoted(text.name)} holds {quoted(text[row])}, not a {name}.")
    return typed


def element(tag: str, attributes: Mapping[str, object], text: str | None = None) -> str:
    """Without `text`, just its opening."""
    pairs = "".join(f' {k}="{_escaped(str(v))}"' for k, v in attributes.items() if v is not None)
    return f"<{tag}{pairs}>" + ("" if text is None else f"{_escaped(text)}</{tag}>")


def _escaped(text: str) -> str:
    if re.search(_FORBIDDEN, text):
        raise CasewiseError(f"XML cannot hold the control character in {quoted(text)}.")
    return text.translate(_BY_CODE)


def columns(types: Mapping[str, pl.DataType]) -> Iterable[str]:
    for name, dtype in types.items():
        kind = type(dtype).__name__
        kind = "JSON" if dtype.is_nested() else kind if kind in _TYPES else "String"
        unit, zone = getattr(dtype, "time_unit", None), getattr(dtype, "time_zone", None)
        yield element("column", {"name": name, "type": kind, "unit": unit, "zone": zone}, "")


def values(frame: pl.DataFrame) -> pl.Series:
    """[row]: an element for each cell that is not missing."""
    parts = [_cells(column).alias(str(at)) for at, column in enumerate(frame)]
    return pl.DataFrame(parts).select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()


def _cells(column: pl.Series) -> pl.Series:
    opening, dtype = element("value", {"name": column.name}), column.dtype
    if dtype.is_nested():
        cells = [None if c is None else json.dumps(c, default=str) for c in column.to_list()]
        column = pl.Series(cells, dtype=pl.String)
    elif isinstance(dtype, pl.Datetime):
        column = column.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
    elif dtype == pl.Time:
        column = column.dt.to_string("%H:%M:%S%.f")
    elif dtype == pl.Duration:
        column = column.to_physical()
    elif dtype == pl.Binary:
        column = column.bin.encode("hex")
    text = column.cast(pl.String)
    if column.dtype != pl.String:
        return opening + text + "</value>"
    written = opening + text.str.replace_many(_ESCAPES) + "</value>"
    for row in text.str.contains(_FORBIDDEN).arg_true():
        marks = {"name": column.name, "escaped": "true"}
        written = written.scatter(row, element("value", marks, json.dumps(text[row])[1:-1]))
    return written
