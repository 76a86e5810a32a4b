"""JSON Lines: an object a line. Nested objects become columns like `flow.bytes`."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from casewise.tables.frames import from_dicts
from casewise.tables.source import Batch, Source
from casewise.tables.values import Typist

DEEPEST = 64
_COMMENT = r"^\s*(```|//|#)"


def recognises(source: Source) -> bool:
    lines = [line for line in source.first_lines[:20] if not re.match(_COMMENT, line)]
    return bool(re.match(r'(\[\s*)?\{\s*["}]', "".join(lines[:2])) or lines[:1] in (["["], ["{"]))


def is_whole(line: str) -> bool:
    return line.rstrip().endswith("}") and line.count("{") <= line.count("}")


def read(source: Source) -> Iterator[Batch]:
    typist = Typist(source.options.decimal)
    for lines in source.lines(is_whole):
        lines = lines.filter(~pl.col("text").str.contains(_COMMENT))
        if lines.is_empty():
            continue
        frame = _flat_objects(lines["text"])
        if frame is None:
            frame = from_dicts([_record(source, *line) for line in lines.rows()])
        source.check_width(frame.width)
        yield typist.convert(source.batch(frame, lines["number"]), frame.columns)


def _flat_objects(lines: pl.Series) -> pl.DataFrame | None:
    """The fast way, for lines of strict JSON with nothing nested."""
    if not lines.str.contains(r"^\{[^\[{]*$").all():
        return None
    content = io.BytesIO(lines.str.join("\n").item().encode())
    try:
        frame = pl.read_ndjson(content, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == len(lines) else None


def _record(source: Source, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return dict(_flatten(record, "", 0))
        problem = "this is not an object"
    except RecursionError:
        raise source.error(number, f"the limit on nesting is {DEEPEST} levels.") from None
    except ValueError as error:
        problem = f"this is not JSON ({getattr(error, 'msg', error)})"
    raise source.error(number, f"{problem}. JSON Lines has one whole object on each line.")


def _flatten(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth >= DEEPEST:
        raise RecursionError
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list) else value
