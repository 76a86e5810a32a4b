"""How kernels are compiled, and spread over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")


def kernel(function: Function) -> Function:
    """Compile a function over arrays. It is cached on disk and runs without the GIL."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def inlined(function: Function) -> Function:
    """Compile part of a kernel's inner loop. It allocates nothing, so it counts no references."""
    return numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function)


def thread_count() -> int:
    """All the cores this process may use, or NUMBA_NUM_THREADS."""
    return numba.config.NUMBA_NUM_THREADS


def in_slices(work: Callable[[slice], Result], count: int, most: int = 8192) -> list[Result]:
    """Run `work` on consecutive slices of `count` rows, in threads if that pays.

    Python's threads are used rather than Numba's, which abort a process that forks or that
    calls a kernel from two threads.
    """
    threads = thread_count()
    step = min(most, max(256, -(-count // (4 * threads))))
    slices = [slice(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    if threads == 1 or len(slices) == 1:
        return [work(rows) for rows in slices]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, slices))
