"""How kernels are compiled, and spread over threads."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, Queue
from typing import Any, Protocol, TypeVar

import numba
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "casewise-worker"
_limit: ContextVar[int | None] = ContextVar("limit", default=None)


class Workers(Protocol):
    """Other machines."""

    count: int

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...


_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)
workers = _workers.get


@contextmanager
def spreading(over: Workers | None) -> Iterator[None]:
    token = _workers.set(over)
    try:
        yield
    finally:
        _workers.reset(token)


def _compiled(function: Function, **options: Any) -> Function:
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    except RuntimeError:  # There is no folder that a cache can be written to.
        return numba.njit(nogil=True, error_model="numpy", **options)(function)


def kernel(function: Function) -> Function:
    """Compile a function over arrays. It is cached on disk and runs without the GIL."""
    return _compiled(function)


def summing(function: Function) -> Function:
    """A `kernel` that may add floats in any order, so that its sums use SIMD."""
    return _compiled(function, fastmath={"reassoc", "nsz"})


def inlined(function: Function) -> Function:
    """Compile part of a kernel's inner loop. It allocates nothing, so it counts no references."""
    return numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function)


class _Announcer(event.Listener):
    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell, self._depth = tell, 0

    def on_start(self, _: object) -> None:
        self._depth += 1
        self._tell(True)

    def on_end(self, _: object) -> None:
        self._depth -= 1
        self._tell(self._depth > 0)


def announcing(tell: Callable[[bool], None]) -> AbstractContextManager[object]:
    """Tell whether a kernel is being compiled, whenever that changes."""
    return event.install_listener("numba:compile", _Announcer(tell))


def thread_count() -> int:
    """All the cores this process may use, or NUMBA_NUM_THREADS. Within a worker, one."""
    is_worker = threading.current_thread().name.startswith(_WORKER)
    return 1 if is_worker else _limit.get() or numba.config.NUMBA_NUM_THREADS


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """None, or scikit-learn's -1, is no limit."""
    token = _limit.set(threads if threads and threads > 0 else None)
    try:
        yield
    finally:
        _limit.reset(token)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run `work` on each item. Work that is already in one of these threads starts no more.

    Python's threads are used rather than Numba's, which abort a process that forks or that
    calls a kernel from two threads.
    """
    if len(items) <= 1 or thread_count() == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(thread_count(), _WORKER, _workers.set, (workers(),))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads_if_slow(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Quick jobs are mostly Python, and in threads would only queue for the GIL."""
    start, first = time.perf_counter(), [work(item) for item in items[:1]]
    is_quick = time.perf_counter() - start < 0.002
    return first + (list(map(work, items[1:])) if is_quick else in_threads(work, items[1:]))


def in_slices(work: Callable[[slice], Result], count: int, most: int = 8192) -> list[Result]:
    """Run `work` on consecutive slices of `count` rows, in threads if that pays."""
    step = min(most, max(256, -(-count // (4 * thread_count()))))
    starts = range(0, max(count, 1), step)
    return in_threads(work, [slice(start, min(start + step, count)) for start in starts])


def ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Make the next item in another thread while this one is being used."""
    handed: Queue[tuple[Any, BaseException | None]] = Queue(1)
    end, is_abandoned = StopIteration(), threading.Event()

    def make() -> None:
        try:
            for item in items:
                handed.put((item, None))
                if is_abandoned.is_set():
                    return
            handed.put((None, end))
        except BaseException as error:
            handed.put((None, error))

    # A daemon, so that waiting for input cannot keep an interrupted program alive.
    threading.Thread(target=copy_context().run, args=[make], daemon=True).start()
    try:
        while (got := handed.get())[1] is None:
            yield got[0]
        if got[1] is not end:
            raise got[1]
    finally:
        is_abandoned.set()
        with suppress(Empty):
            handed.get_nowait()
