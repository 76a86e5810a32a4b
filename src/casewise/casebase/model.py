"""What a case base knows besides its cases. Each of these is stored as one document."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from casewise.casebase.labels import Families
from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted
from casewise.similarity.deltas import NewWords
from casewise.similarity.schema import Schema
from casewise.similarity.space import Space
from casewise.tables.times import as_seconds
from casewise.traffic.rules import Rule
from casewise.weights.calibration import Calibration
from casewise.weights.experts import Panel
from casewise.weights.profiles import Weights

_YEAR = 365.25 * 86400


@dataclass(frozen=True)
class Layout:
    """What the build settled for good."""

    schema: Schema
    label_type: str
    """"text", "integer", "number" or "truth": what the label column held."""
    families: Families
    seen: tuple[str, ...]
    """The labels of the training rows, before they were mapped to families."""
    left_out: dict[str, int]
    """Rows that did not become cases, by label. The empty label is none at all."""
    false_alarms: float
    group_by: str | None = None
    time_by: str | None = None
    are_flows: bool = False
    """Whether records are in the flow schema, and get context features."""
    selection: tuple[tuple[tuple[str, ...], float], ...] = ()
    """If the build selected features: each step's features and score."""


@dataclass(frozen=True)
class Encoding:
    """All that the stored coordinates and dates depend on."""

    space: Space
    dated_by: str | None = None

    def years(self, frame: pl.DataFrame) -> Array:
        if self.dated_by is None or frame.is_empty():
            return np.full(frame.height, np.nan)
        if self.dated_by not in frame:
            raise CasewiseError(
                f"The records lack {quoted(self.dated_by)}, which time-sensitive weights need."
            )
        column = frame[self.dated_by]
        seconds = as_seconds(column).to_numpy()
        # Numbers this small are years, not moments in the first hour of 1970.
        return np.where(
            column.dtype.is_numeric() & (abs(seconds) < 3000), seconds, 1970 + seconds / _YEAR
        )


@dataclass(frozen=True)
class Tuning:
    method: str
    weights: Weights
    calibration: Calibration
    learned_from: int
    """The number of case ids given out when the weights were last learned."""
    panel: Panel | None = None
    costs: Array | None = None
    """[true label, verdict], for the labels that there were at the time."""


@dataclass(frozen=True)
class Model:
    layout: Layout
    encoding: Encoding
    tuning: Tuning
    rules: tuple[Rule, ...] = ()
    """The active ones, attacks before notices."""
    most_cases: int | None = None
    words: int = 0
    """How many the schema has gained since the build."""

    def plus(self, words: NewWords) -> "Model":
        if not self.layout.schema.worded:
            return self
        schema = self.layout.schema.plus(words)
        return replace(
            self,
            layout=replace(self.layout, schema=schema),
            encoding=replace(self.encoding, space=self.encoding.space.worded_by(schema.features)),
            words=self.words + sum(map(len, words.values())),
        )

    def is_attack_rule(self, numbers: Array) -> Array:
        """Which of these positions in `rules` alert. -1 is no rule."""
        return np.array([*(rule.label is not None for rule in self.rules), False])[numbers]
