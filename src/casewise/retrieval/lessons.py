"""Taught cases. Each decides the records that are equal to it, and the newest wins."""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.search import Queries, in_scope
from casewise.retrieval.tiers import Cases
from casewise.similarity.equality import fingerprints


class Lessons(NamedTuple):
    """In the order of their hashes, and among equal ones the newest first."""

    hashes: Array = np.zeros(0, np.uint64)
    ids: Array = np.zeros(0, np.int64)

    def plus(self, ids: Array, coordinates: Array, identities: Array) -> "Lessons":
        """Add cases that are newer than all so far, by their coordinates and their identities."""
        has_identity = identities != 0
        hashes = np.append(fingerprints(coordinates.view(np.uint32)), identities[has_identity])
        ids = np.append(ids, ids[has_identity])
        order = np.lexsort((-ids, hashes))
        at = np.searchsorted(self.hashes, hashes[order])
        return Lessons(
            np.insert(self.hashes, at, hashes[order]), np.insert(self.ids, at, ids[order])
        )

    def deciding(self, cases: Cases, queries: Queries) -> Array:
        """[record]: the id of the case that decides it, or -1."""
        found = np.full(len(queries.years), -1)
        if len(self.ids):
            for hashes in (fingerprints(queries.coordinates.view(np.uint32)), queries.identities):
                starts = np.searchsorted(self.hashes, hashes)
                newest = _deciding(self, cases.live, cases.scope, hashes, starts, queries.scopes)
                found = np.maximum(found, newest)
        return found


@kernel
def _deciding(
    lessons: Lessons, live: Array, scope: Array, hashes: Array, starts: Array, scopes: Array
) -> Array:
    found = np.full(len(hashes), -1)
    for row, at in enumerate(starts):
        while found[row] < 0 and at < len(lessons.ids) and lessons.hashes[at] == hashes[row]:
            case = lessons.ids[at]
            if live[case] and in_scope(scope[case], scopes[row]):
                found[row] = case
            at += 1
    return found
