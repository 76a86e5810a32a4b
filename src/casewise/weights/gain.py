"""Information gain, with numbers cut into ranges as Fayyad and Irani (1993) propose.

A cut is accepted if gain > [log₂C + log₂(3^k - 2) - (kH - k₁H₁ - k₂H₂)] / N. As in Weka, C is the
number of candidate cuts. A missing value is a range of its own.
"""

from typing import Any

import numpy as np

from casewise.compiling import Array, in_slices, inlined, kernel
from casewise.similarity.features import CATEGORY
from casewise.similarity.space import Space
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised


def learn(examples: Examples, plain: Space) -> list[Learned]:
    gains = information_gains(examples)
    return [Learned(plain, Profiles(normalised(gains)), {"gain": gains})]


def information_gains(examples: Examples) -> Array:
    """[feature], in bits."""
    label, mass = examples.label, examples.mass

    def gain(feature: int) -> float:
        ranges = values = examples.values[feature]
        if examples.features[feature].kind != CATEGORY:
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            edges = cuts(values[order], label[order], mass[order], examples.label_count)
            ranges = np.where(np.isnan(values), -1, np.searchsorted(edges, values, "right")) + 1
        joint = ranges * examples.label_count + label
        return max(0.0, _entropy(ranges, mass) + prior - _entropy(joint, mass))

    prior, width = _entropy(label, mass), len(examples.features)
    parts = in_slices(lambda run: [gain(j) for j in range(width)[run]], width, 8)
    return np.concatenate(parts).round(12)


def _entropy(codes: Array, mass: Array) -> float:
    if codes.max() > 4 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    shares = np.bincount(codes.astype(np.int64), mass) / mass.sum()
    return float(-(shares[shares > 0] * np.log2(shares[shares > 0])).sum())


@inlined
def _bits(count: float) -> float:
    return count * np.log2(count) if count > 1e-9 else 0.0


@kernel
def _spread(label: Array, mass: Array, label_count: int) -> tuple[Array, float, Any]:
    """The labels' counts, their entropy, and how many occur."""
    counts, inner = np.zeros(label_count), 0.0
    for i in range(len(label)):
        counts[label[i]] += mass[i]
    for count in counts:
        inner += _bits(count)
    return counts, (_bits(counts.sum()) - inner) / counts.sum(), np.count_nonzero(counts)


@kernel
def cuts(values: Array, label: Array, mass: Array, label_count: int) -> Array:
    """The first value of every range but the lowest. `values` are sorted."""
    starts = np.zeros(len(values), np.bool_)
    pending = [(0, len(values))]
    while pending:
        start, stop = pending.pop()
        if stop - start < 2:
            continue
        right, entropy, kinds = _spread(label[start:stop], mass[start:stop], label_count)
        left, total, taken = np.zeros(label_count), right.sum(), 0.0
        inner, least, best, candidates = _bits(total) - entropy * total, entropy, 0, 0
        for i in range(start, stop - 1):
            c = label[i]
            inner -= _bits(left[c]) + _bits(right[c])
            left[c], right[c], taken = left[c] + mass[i], right[c] - mass[i], taken + mass[i]
            inner += _bits(left[c]) + _bits(right[c])
            if values[i] < values[i + 1]:
                candidates += 1
                after = (_bits(taken) + _bits(total - taken) - inner) / total
                if after < least - 1e-12:
                    least, best = after, i + 1
        if not best:
            continue
        _, below, kinds_below = _spread(label[start:best], mass[start:best], label_count)
        _, above, kinds_above = _spread(label[best:stop], mass[best:stop], label_count)
        coding = kinds * np.log2(3) + np.log2(1 - 2 * 3.0**-kinds)
        saving = kinds * entropy - kinds_below * below - kinds_above * above
        if entropy - least > (np.log2(candidates) + coding - saving) / total:
            starts[best] = True
            pending += [(start, best), (best, stop)]
    return values[starts]
