"""Which records are equal."""

import numpy as np

from casewise.compiling import Array, kernel


@kernel
def fingerprints(bits: Array) -> Array:
    """A 64-bit hash of each row of unsigned integers."""
    hashes = np.empty(len(bits), np.uint64)
    for row in range(len(bits)):
        state = np.uint64(0x9E3779B97F4A7C15)
        for j in range(bits.shape[1]):
            state = (state ^ np.uint64(bits[row, j])) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(29)
        hashes[row] = state
    return hashes


def places(values: Array) -> Array:
    """A hash of each record of values [feature, record]. Equal records share it."""
    canonical = np.add(values.T, 0.0, order="C")
    canonical[np.isnan(canonical)] = np.nan
    return fingerprints(canonical.view(np.uint64))


def twins(place: Array, labels: Array) -> Array:
    """For each row, the first row that has its values and its label."""
    order = np.lexsort((labels, place))
    starts = np.ones(len(order), np.bool_)
    starts[1:] = (np.diff(place[order]) != 0) | (np.diff(labels[order]) != 0)
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first
