"""Zeek's tab-separated logs."""

import re
from collections.abc import Iterator

import polars as pl

from casewise.errors import CasewiseError
from casewise.tables.delimited import parse
from casewise.tables.source import Batch, Source
from casewise.tables.values import Typist


def recognises(source: Source) -> bool:
    return any(line.startswith("#fields\t") for line in source.first_lines[:8])


def read(source: Source) -> Iterator[Batch]:
    fields = next(line for line in source.first_lines if line.startswith("#fields\t"))
    names = fields.split()[1:]
    typist = Typist(".")
    for line, text in source.chunks():
        if any(other.split()[1:] != names for other in re.findall(r"#fields\t.*", text)):
            raise CasewiseError(f"{source.name} joins logs whose fields differ. Read them apart.")
        if "   " in fields:
            # IoT-23 adds its label fields with spaces.
            text = text.replace("   ", "\t")
        batch = parse(source, line, text, "\t", len(names), quote="")
        first = batch.frame.to_series()
        batch = batch.take((~first.str.starts_with("#") & (first != "")).arg_true().to_numpy())
        cells = batch.frame.select(pl.all().replace(["-", "(empty)"], None))
        yield typist.convert(Batch(cells, batch.places), names)
