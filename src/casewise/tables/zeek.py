"""Zeek's tab-separated logs, with their own column names."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from casewise.errors import CasewiseError, quoted
from casewise.tables.delimited import parse
from casewise.tables.source import Batch, Source
from casewise.tables.values import Typist

_UNSET = ["-", "(empty)"]
_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(["time", "interval", "double"], pl.Float64()),
    **dict.fromkeys(["count", "int", "port"], pl.Int64()),
}


def _declared(source: Source, key: str) -> list[str]:
    lines = (line for line in source.first_lines[:12] if line.startswith(f"#{key}\t"))
    return next(lines, "").split()[1:]


def recognises(source: Source) -> bool:
    return bool(_declared(source, "fields"))


def read(source: Source) -> Iterator[Batch]:
    names, kinds = _declared(source, "fields"), _declared(source, "types")
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise CasewiseError(f"{source.name} names {quoted(name)} twice in its #fields line.")
    schema = {name: _TYPES.get(kind, pl.String()) for name, kind in zip(names, kinds, strict=False)}
    # IoT-23 adds its label fields with spaces.
    has_spaces = any(
        "   " in line for line in source.first_lines[:12] if line.startswith("#fields")
    )
    typist, source.may_be_cut = Typist("."), True

    def is_whole(line: str) -> bool:
        return line.startswith("#") or len(re.split("\t|   ", line)) >= len(names)

    for line, text in source.chunks(is_whole=is_whole):
        if any(other.split()[1:] != names for other in re.findall(r"#fields\t.*", text)):
            raise CasewiseError(f"{source.name} joins logs whose fields differ. Read them apart.")
        text = text.replace("   ", "\t") if has_spaces else text
        if len(schema) == len(names) and (batch := _typed(source, line, text, schema)):
            yield batch
            continue
        batch = parse(source, line, text, "\t", len(names), quote="")
        first = batch.frame.to_series()
        batch = batch.take((~first.str.starts_with("#") & (first != "")).arg_true().to_numpy())
        cells = batch.frame.select(pl.all().replace(_UNSET, None))
        yield typist.convert(Batch(cells, batch.places), names)


def _typed(source: Source, line: int, text: str, schema: dict[str, pl.DataType]) -> Batch | None:
    """The fast way, for records just as Zeek writes them."""
    start = 0
    while text.startswith("#", start):
        start, line = text.index("\n", start) + 1, line + 1
    last = text.rfind("\n", 0, -1) + 1
    body = text[start : last if text.startswith("#", last) else None].encode()
    try:
        frame = pl.read_csv(
            body,
            has_header=False,
            separator="\t",
            quote_char=None,
            schema=schema,
            null_values=_UNSET,
        )
    except pl.exceptions.PolarsError:
        return None
    if body.count(b"\t") != frame.height * (len(schema) - 1):
        return None
    return source.batch(frame, line + np.arange(frame.height))
