"""Detection on many files at once, with the results of one stream.

Files are read side by side. What a stream would remember of each is passed down the line, which is
quick, and then each is judged where it was read. The tasks change nothing, so a lost one is simply
run again.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from distributed import Client

from casewise import progress
from casewise.casebase import CaseBase
from casewise.casebase.stream import Memory, Stream
from casewise.compiling import limited_to
from casewise.errors import CasewiseError
from casewise.tables import Batch, ReadOptions
from casewise.tables.reading import Paths, each
from casewise.traffic import scan


class _Job(NamedTuple):
    path: Path
    revision: int
    history: str | None
    versions: str
    all_columns: bool


@lru_cache
def _versions() -> str:
    return f"casewise {version('casewise')} and Polars {pl.__version__}"


@lru_cache(maxsize=2)
def _opened(path: Path) -> CaseBase:
    return CaseBase.open(path)


def _stream(job: _Job, memory: Memory | None) -> Stream:
    if job.versions != _versions():
        raise CasewiseError(f"A worker has {_versions()}, and this machine has {job.versions}.")
    base = _opened(job.path)
    with base.keeper.reading():
        if base.keeper.store.fingerprint(job.revision) != job.history:
            raise CasewiseError(
                f"A worker's {job.path} is not this case base. Copy it there again."
            )
    stream = base.stream(all_columns=job.all_columns)
    if memory is not None:
        stream.recall(memory)
    return stream


@dataclass
class _File:
    batches: list[Batch]
    notices: list[str]

    def __sizeof__(self) -> int:
        """Dask goes by this to leave it where it is."""
        return int(sum(batch.frame.estimated_size() for batch in self.batches))


def _read(path: Path, options: ReadOptions) -> _File:
    with progress.noticing((notices := list[str]()).append):
        return _File(list(scan(path, options)), notices)


def _passed(job: _Job, file: _File, memory: Memory | None) -> Memory:
    stream = _stream(job, memory)
    with limited_to(1):
        stream.skip(file.batches)
    return stream.memory()


def _judged(job: _Job, file: _File, memory: Memory | None) -> tuple[list[Any], list[str]]:
    with limited_to(1):
        results = _stream(job, memory).judge_batches(file.batches)
        return [
            (r.table(job.all_columns), r.frame.columns, r.first_row) for r in results
        ], file.notices


def detect(
    client: Client,
    threads: int,
    base: CaseBase,
    paths: Paths,
    all_columns: bool,
    options: ReadOptions,
) -> Iterator[pl.DataFrame]:
    if base.path is None or "-" in each(paths):
        raise CasewiseError("Workers open the base and the data themselves, so both must be files.")
    with base.keeper.reading() as state:
        history = base.keeper.store.fingerprint(state.revision)
    job = _Job(base.path, state.revision, history, _versions(), all_columns)
    stream, waiting, memory = base.stream(all_columns=all_columns), deque[Any](), None
    names = deque(each(paths))
    while names or waiting:
        while names and len(waiting) < 3 * threads:
            path, rank = Path(names.popleft()).expanduser().absolute(), len(names)
            file = client.submit(_read, path, options, pure=False, priority=rank)
            waiting.append(
                client.submit(_judged, job, file, memory, pure=False, priority=rank - threads)
            )
            memory = (
                client.submit(_passed, job, file, memory, pure=False, priority=1 << 30)
                if names
                else None
            )
        results, notices = waiting.popleft().result()
        for text in notices:
            progress.notice(text)
        for result in results:
            yield stream.aligned(*result)
        progress.report(f"Judging: {len(names) + len(waiting):,} files to go")
