"""Any file as a table, and any sensor's log as flows."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, FormatError, listed
from casewise.names import name_key
from casewise.tables import jsonlines, reading
from casewise.tables.frames import with_exactly
from casewise.tables.source import Batch, ReadOptions, Source
from casewise.traffic import argus, captures, context, flows, nfdump, suricata, zeek

_OWN_FORMATS = (captures, suricata)
_TABLES = (zeek, argus, nfdump)


def read(
    paths: reading.Paths,
    *more: str | os.PathLike[str],
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read one or several files, or "-" for standard input, as one table.

    Flow logs and captures come in the one flow schema. The options are for what a file cannot say
    about itself: an `encoding` other than Unicode, whether it has a `header`, its `decimal` mark,
    and which `sheet` of a workbook to use.
    """
    options = ReadOptions(encoding, header, decimal, sheet)
    return reading.gather(scan([*reading.each(paths), *more], options)).frame


def scan(paths: reading.Paths, options: ReadOptions | None = None) -> Iterator[Batch]:
    """Like `read`, in batches of bounded size."""
    return reading.scan(paths, options or ReadOptions(), batches_of)


def batches_of(source: Source) -> Iterator[Batch]:
    for batch in _converted(source):
        yield replace(batch, is_log=True) if flows.are_flows(batch.frame.columns) else batch


def _converted(source: Source) -> Iterator[Batch]:
    for sensor in _OWN_FORMATS:
        if sensor.recognises(source):
            yield from sensor.read(source)
            return
    first_line = name_key("".join(source.first_lines[:1]))
    if any(all(name_key(mark) in first_line for mark in sensor.MARKS) for sensor in _TABLES):
        source.may_be_cut = True
        source.trailer = "Summary"
    batches = (batch for batch in reading.batches_of(source) if batch.frame.width)
    if (first := next(batches, None)) is None:
        return
    present = set(map(name_key, first.frame.columns))
    for sensor in _TABLES:
        spelling = {name_key(mark): mark for mark in sensor.MARKS}
        if spelling.keys() <= present:
            if sensor is nfdump and source.memory is not None:
                raise FormatError("nfdump's flows wait for their replies, so cannot be followed.")
            is_json = sensor is zeek and jsonlines.recognises(source)
            yield from (partial(zeek.convert, is_tabular=False) if is_json else sensor.convert)(
                _respelled(batch, spelling) for batch in chain([first], batches)
            )
            return
    if {"starttime", "srcaddr", "totpkts"} <= present:
        progress.notice(
            f"{source.name} lacks some of Argus's fields. Print them with {argus.COMMAND}."
        )
    yield first
    yield from batches


def _respelled(batch: Batch, spelling: dict[str, str]) -> Batch:
    return Batch(batch.frame.rename(lambda name: spelling.get(name_key(name), name)), batch.places)


def as_flows(batches: Iterable[Batch], with_context: bool) -> Iterator[pl.DataFrame]:
    """Frames that all have the first one's columns, for writing to one file."""
    window, columns = context.Window(), None
    for batch in batches:
        place = batch.file
        if not flows.are_flows(batch.frame.columns):
            raise CasewiseError(
                f"{place} holds no flows. casewise reads Zeek's conn.log, Suricata's EVE, Argus, "
                "nfdump's CSV, and captures."
            )
        with batch.locating() as frame:
            frame = window.extended(flows.respelled(frame)) if with_context else frame
        columns = columns or frame.columns
        if extra := [name for name in frame.columns if name not in columns]:
            raise CasewiseError(f"{place} adds the columns {listed(extra, 4)}. Convert it apart.")
        yield with_exactly(frame, columns)
