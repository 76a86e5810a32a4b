"""The precedents' vote, as calibrated probabilities.

A precedent at distance d that stands for m rows casts √m · (d + offset)^-power votes. The shares
are softened by a doubt that grows with the distance to the closest precedent. Cases equal to the
record are counted as they are, with the others' vote as a prior worth `prior` rows.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel


class Vote(NamedTuple):
    k: int = 5
    power: float = 4.0
    offset: float = 1e-4
    sharpness: float = 1.0
    doubt: float = 0.01
    """The share spread over all labels, at a distance of 0.01."""
    doubt_growth: float = 0.0
    prior: float = 0.5


class Ballots(NamedTuple):
    """[record, precedent], nearest first. An empty place has no mass."""

    distance: Array
    label: Array
    mass: Array


@inlined
def _raised(base: float, power: float) -> float:
    """A general power costs more than all the rest of a vote."""
    return base * base if power == 2 else base if power == 1 else base**power if power else 1.0


@kernel
def tally(ballots: Ballots, vote: Vote, label_count: int) -> Array:
    """[record, label] probabilities."""
    distance, label, mass = ballots
    k = min(vote.k, distance.shape[1])
    result = np.zeros((len(distance), label_count))
    for row in range(len(distance)):
        shares, closest, total = result[row], 0.0, 0.0
        for i in range(k):
            if distance[row, i] > 0 and mass[row, i] > 0:
                shifted = distance[row, i] + vote.offset
                closest = closest or shifted
                # The slight decline settles a tie for the earlier precedent, not the lower label.
                votes = (
                    np.sqrt(mass[row, i]) * _raised(closest / shifted, vote.power) * (1 - 1e-9 * i)
                )
                shares[label[row, i]] += votes
                total += votes
        doubt = (
            vote.doubt * _raised(100 * closest, vote.doubt_growth) / label_count if total else 1.0
        )
        unvoted, whole = _raised(doubt, vote.sharpness), 0.0
        for c in range(label_count):
            shares[c] = _raised(shares[c] / total + doubt, vote.sharpness) if shares[c] else unvoted
            whole += shares[c]
        equal = 0.0
        for i in range(k):
            if distance[row, i] == 0:
                shares[label[row, i]] += mass[row, i] * whole / vote.prior * (1 - 1e-9 * i)
                equal += mass[row, i] * whole / vote.prior * (1 - 1e-9 * i)
        for c in range(label_count):
            shares[c] /= whole + equal
    return result


@kernel
def closest_with(ids: Array, ballots: Ballots, labels: Array) -> Array:
    """[record]: the nearest of its precedents that has the label given for it, or -1."""
    found = np.full(len(labels), -1)
    for row in range(len(labels)):
        for i in range(ids.shape[1] - 1, -1, -1):
            if ids[row, i] >= 0 and ballots.label[row, i] == labels[row]:
                found[row] = ids[row, i]
    return found
