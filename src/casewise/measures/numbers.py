"""Similarities that fall with the gap d between two numbers. A `max` left out is their range."""

from dataclasses import dataclass

from casewise.measures.kinds import (
    DECAY,
    LOGISTIC,
    POWER,
    RAMP,
    STEP,
    Curve,
    NumberMeasure,
    require,
)

_DAY = 86400


@dataclass(frozen=True)
class Linear(NumberMeasure):
    """1 up to a gap of `min`, then falling evenly to 0 at a gap of `max`."""

    max: float | None = None
    min: float = 0.0

    def __post_init__(self) -> None:
        require(self, "min", inclusive=True)
        require(self, "max", self.min)

    def curve(self, span: float) -> Curve:
        return Curve(RAMP, max((self.max or span) - self.min, 0), self.min)


@dataclass(frozen=True)
class Threshold(NumberMeasure):
    """1 up to and at a gap of `max`, and 0 beyond."""

    max: float

    def __post_init__(self) -> None:
        require(self, "max", inclusive=True)

    def curve(self, span: float) -> Curve:
        return Curve(STEP, 1, self.max)


@dataclass(frozen=True)
class Exponential(NumberMeasure):
    """exp(-alpha · d)"""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        require(self, "alpha")

    def curve(self, span: float) -> Curve:
        return Curve(DECAY, 1 / self.alpha)


@dataclass(frozen=True)
class Sigmoid(NumberMeasure):
    """1 / (1 + exp((d - theta) / alpha)), which is a half at a gap of `theta`."""

    alpha: float = 1.0
    theta: float = 1.0

    def __post_init__(self) -> None:
        require(self, "alpha")
        require(self, "theta", inclusive=True)

    def curve(self, span: float) -> Curve:
        return Curve(LOGISTIC, self.alpha, self.theta)


@dataclass(frozen=True)
class _Reaching(NumberMeasure):
    max: float | None = None

    def __post_init__(self) -> None:
        require(self, "max")


@dataclass(frozen=True)
class Polynomial(_Reaching):
    """(1 - d / max) ^ power"""

    power: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "power")

    def curve(self, span: float) -> Curve:
        return Curve(POWER, self.max or span, power=self.power)


class LessIsBetter(_Reaching):
    """1 for a case at or below the record, falling evenly to 0 at `max` above it."""

    def curve(self, span: float) -> Curve:
        return Curve(RAMP, self.max or span, side=1)


class MoreIsBetter(_Reaching):
    """1 for a case at or above the record, falling evenly to 0 at `max` below it."""

    def curve(self, span: float) -> Curve:
        return Curve(RAMP, self.max or span, side=-1)


@dataclass(frozen=True)
class Cyclic(NumberMeasure):
    """For hours or angles: falling evenly to 0 at half a `period`, whichever way is shorter."""

    period: float

    def __post_init__(self) -> None:
        require(self, "period")

    def curve(self, span: float) -> Curve:
        return Curve(RAMP, self.period / 2, period=self.period)


@dataclass(frozen=True)
class Date(NumberMeasure):
    """For dates and times: falling evenly to 0 at a gap of `days`."""

    days: float | None = None

    def __post_init__(self) -> None:
        require(self, "days")

    def curve(self, span: float) -> Curve:
        return Curve(RAMP, self.days * _DAY if self.days else span)
