"""Detection on a log as it grows."""

import io
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from casewise import progress
from casewise.casebase.bookmark import Bookmark
from casewise.casebase.drift import Drift
from casewise.casebase.keeper import Keeper
from casewise.casebase.stream import Judged, Stream
from casewise.casebase.verdicts import CANNOT_ALERT
from casewise.errors import CasewiseError, FormatError, quoted
from casewise.tables import ReadOptions
from casewise.tables.writing import WRITERS
from casewise.traffic import eve
from casewise.traffic.tail import Position, Tail

_PAUSE = 0.1
_MOST_NOTES = 20
_FORMS = (".csv", ".tsv", ".jsonl")


@dataclass(frozen=True)
class Style:
    """What is written of the results."""

    only_alerts: bool = False
    all_columns: bool = False
    as_eve: bool = False

    def chosen(self, found: pl.DataFrame) -> pl.DataFrame:
        if self.only_alerts and "alert" not in found:
            raise CasewiseError(CANNOT_ALERT)
        return found.filter("alert") if self.only_alerts else found


def follow(
    keeper: Keeper,
    log: Path,
    output: Path | None,
    style: Style,
    options: ReadOptions,
    stop: threading.Event,
) -> None:
    form = output.suffix.lower() if output else ".csv"
    if form not in _FORMS and not style.as_eve:
        raise CasewiseError(
            "A follower appends, so its output must be .csv, .tsv, .jsonl or --eve."
        )
    if not log.is_file():
        raise CasewiseError(f"Cannot follow {log}: there is no such file.")
    stream, is_at_start = Stream(keeper, style.all_columns), True
    with ExitStack() as stack:
        mark = output and stack.enter_context(closing(Bookmark(output, log, stream)))
        tail = stack.enter_context(
            closing(Tail(log, options, mark.position if mark else Position()))
        )
        if mark:
            mark.append(b"", tail.position)
        for results in pieces(stream, tail, stop):
            content, is_at_start = io.BytesIO(), mark.is_at_start if mark else is_at_start
            for result in results:
                if style.as_eve:
                    content.write(eve.events(result.table(all_columns=True)))
                else:
                    found = style.chosen(stream.table(result))
                    WRITERS[form]([found], part := io.BytesIO())
                    has_header = form != ".jsonl" and not is_at_start
                    content.write(part.getvalue().split(b"\n", has_header)[-1])
                    is_at_start = False
            if mark:
                mark.append(content.getvalue(), tail.position)
            else:
                sys.stdout.buffer.write(content.getvalue())
                sys.stdout.buffer.flush()


def pieces(stream: Stream, tail: Tail, stop: threading.Event) -> Iterator[list[Judged]]:
    """The results for each run of new lines, up to `tail.position`."""
    drift = Drift()
    while not stop.is_set():
        if not (lines := tail.read()):
            stop.wait(_PAUSE)
            continue
        results = list(_judged(stream, tail, lines))
        for share in filter(None, map(drift.begins, results)):
            progress.notice(
                f"The records have drifted from the base: {share:.0%} of the latest are "
                "novel. If they are harmless, set the threshold anew with "
                f"`casewise recalibrate {stream.keeper.store.database.name} {tail.path}`."
            )
        yield results


def _judged(stream: Stream, tail: Tail, lines: bytes) -> Iterator[Judged]:
    """A bad line is reported and skipped, as stopping would miss every alert after it."""
    pending, bad = [lines], 0
    while pending:
        part, state = pending.pop(), stream.keeper.state()
        try:
            batches = [batch for batch in tail.batches(part) if batch.frame.height]
            for batch in batches:
                with batch.locating() as frame:
                    state.schema.check(state.schema.conform(frame))
        except CasewiseError as error:
            each = part.splitlines(keepends=True)
            if len(each) > 1:
                pending += [b"".join(each[len(each) // 2 :]), b"".join(each[: len(each) // 2])]
                continue
            bad += 1
            if not stream.rows and (bad > _MOST_NOTES or isinstance(error, FormatError)):
                raise
            if bad > _MOST_NOTES:
                continue
            line = quoted(part.decode(errors="replace").strip())
            problem = str(error).split(": ", 1)[-1]
            progress.notice(f"{tail.path}: skipped the line {line}: {problem}")
        else:
            yield from stream.judge_batches(batches)
    if bad > _MOST_NOTES:
        progress.notice(f"{tail.path}: skipped {bad - _MOST_NOTES:,} more bad lines.")
