"""Noticing that records no longer look like the cases, and setting the alarm levels anew."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from casewise.casebase.keeper import Keeper
from casewise.casebase.stream import Judged, Stream
from casewise.errors import CasewiseError
from casewise.retrieval.judge import Evidence
from casewise.tables import Batch
from casewise.weights.calibration import Readings

_BLOCK, _BLOCKS = 1000, 5
_TOO_OFTEN, _LEAST_SHARE = 5, 0.03
_MOST_ROWS = 500_000


class Drift:
    """Records have drifted when, block after block, far more are novel than the budget allows.

    A burst of attacks fills a block or two, and known attacks are not novel at all.
    """

    def __init__(self) -> None:
        self._pending = np.zeros(0, np.bool_)
        self._shares: deque[float] = deque(maxlen=_BLOCKS)
        self._has_drifted = False

    def begins(self, result: Judged) -> float | None:
        """The share of novel records lately, if with these the drift has just begun."""
        limit = max(_TOO_OFTEN * result.state.model.layout.false_alarms, _LEAST_SHARE)
        novel, share = np.append(self._pending, result.found.novel), None
        whole = len(novel) - len(novel) % _BLOCK
        self._pending = novel[whole:]
        for block in novel[:whole].reshape(-1, _BLOCK):
            self._shares.append(block.mean())
            if len(self._shares) == _BLOCKS and min(self._shares) > limit and not self._has_drifted:
                self._has_drifted, share = True, float(np.mean(self._shares))
            self._has_drifted &= max(self._shares) > limit
        return share


@dataclass(frozen=True)
class Recalibrated:
    change: int
    rows: int
    """The records that the levels were set on."""
    before: float
    after: float
    """The share of those that look normal and alert."""


def recalibrate(
    keeper: Keeper, batches: Iterable[Batch], note: str | None, who: str | None
) -> Recalibrated:
    """Take the latest records whose verdict is normal for what normal is now."""
    state, parts, store = keeper.state(), deque[Evidence](), keeper.store
    if not any(state.labels.normal):
        raise CasewiseError("This case base has no normal label, so it has no threshold to set.")
    for batch in Stream(keeper).with_context(batches):
        with batch.locating() as frame:
            seen = state.judge.evidence(state.queries(frame))
        # A record that is itself a case says nothing of how far new ones fall.
        usable = state.labels.is_normal[seen.verdict] & (seen.strangeness > 0) & ~seen.taught
        parts.append(Evidence(*(column[usable] for column in seen)))
        while sum(len(part.case) for part in parts) - len(parts[0].case) >= _MOST_ROWS:
            parts.popleft()
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
    budget = state.model.layout.false_alarms
    count, ones = len(evidence.case), np.ones(len(evidence.case))
    if count < 2 / budget:
        raise CasewiseError(
            f"That takes {2 / budget:,.0f} new records that look normal, and there are {count:,}."
        )
    readings, tuning = Readings(evidence, ones > 0, ones, ones), state.model.tuning
    old, new = tuning.calibration.alarm, readings.alarm(budget, budget)
    before, after = (
        float(np.mean(readings.normal_scores(a.far) > a.threshold)) for a in (old, new)
    )
    with keeper.writing() as states:
        if states[0].model.tuning.calibration != tuning.calibration:
            raise CasewiseError("Someone else changed the weights meanwhile. Try again.")
        summary = f"Recalibrated on {count:,} records (alerts {before:.2%} to {after:.2%})"
        change = store.log("recalibrate", summary, note, who)
        store.put_document(
            change, "tuning", replace(tuning, calibration=replace(tuning.calibration, alarm=new))
        )
    return Recalibrated(change, count, before, after)
