"""Which record to ask about next: the one whose answer would settle the most others.

A record that is taught becomes the closest precedent of every record that lies nearer to it than to
its present one. Its gain is the distance that those would save, each counted by how doubtful it is.
"""

import numpy as np
import polars as pl

from casewise.casebase.state import State
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.engine import Engine
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.tiers import Cases
from casewise.triage.inbox import OPEN, Inbox
from casewise.weights.trials import neighbours

_RECORDS, _CANDIDATES, _REACH = 4000, 1000, 100
_LEAST_DOUBT = 0.1


def worth(
    state: State, queries: Queries, distance: Array, doubt: Array
) -> tuple[Array, Array, Array]:
    """Some of the records, and for each its gain and how many would have it as their precedent."""
    random, count = np.random.default_rng(0), len(distance)
    need = doubt * distance + 1e-12
    asked = np.sort(np.argsort(random.exponential(size=count) / np.sqrt(need))[:_CANDIDATES])
    zeros, space = np.zeros(len(asked)), state.model.plus(queries.words).encoding.space
    cases = Cases.of(queries.coordinates[asked], zeros, zeros + 1, zeros, zeros + np.nan)
    engine = Engine.of(space.measures, cases, state.engine.profiles[:1])
    near, gaps = unpack(
        neighbours(engine, Queries.of(queries.coordinates), min(_REACH, len(asked)))
    )
    saved = np.maximum(distance[:, None] - gaps, 0)
    gain = np.bincount(near.ravel(), (saved * doubt[:, None]).ravel(), len(asked))
    return asked, gain, np.bincount(near[saved > 0], minlength=len(asked))


def lessons(inbox: Inbox) -> pl.DataFrame:
    """Open alerts' `id`, `gain`, and about how many each `settles`, the best first."""
    state, table = inbox.base.state, inbox.table()
    waiting = table.select("id", "status", "distance", "confidence").filter(status=OPEN)
    nothing = pl.DataFrame(schema={"id": pl.Int64, "gain": pl.Float64, "settles": pl.Int64})
    if waiting.is_empty() or not state.next_id:
        return nothing
    distance = waiting["distance"].fill_null(0).to_numpy().astype(np.float64)
    doubt = 1 - waiting["confidence"].fill_null(0).to_numpy().astype(np.float64)
    rows = np.sort(np.random.default_rng(0).permutation(waiting.height)[:_RECORDS])
    ids = waiting["id"].to_numpy()[rows]
    try:
        queries = state.queries(state.schema.conform(inbox.records(ids)))
    except CasewiseError:  # The base was built anew, on other columns.
        return nothing
    asked, gain, settles = worth(state, queries, distance[rows], doubt[rows] + _LEAST_DOUBT)
    settles = np.maximum(np.round(settles * waiting.height / len(rows)), 1).astype(np.int64)
    found = pl.DataFrame({"id": ids[asked], "gain": gain, "settles": settles})
    return found.sort("gain", "id", descending=[True, False])
