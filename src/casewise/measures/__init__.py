"""Measures that a person declares for a feature, in place of a learned one."""

from casewise.measures.addresses import IPPrefix
from casewise.measures.custom import Custom, register
from casewise.measures.kinds import Measure
from casewise.measures.numbers import (
    Cyclic,
    Date,
    Exponential,
    LessIsBetter,
    Linear,
    MoreIsBetter,
    Polynomial,
    Sigmoid,
    Threshold,
)
from casewise.measures.orders import Ordinal
from casewise.measures.tables import Table
from casewise.measures.taxonomy import Taxonomy
from casewise.measures.texts import EditDistance, SetOverlap, WordOverlap

BY_NAME: dict[str, type[Measure]] = {
    "linear": Linear,
    "threshold": Threshold,
    "exponential": Exponential,
    "sigmoid": Sigmoid,
    "polynomial": Polynomial,
    "less-is-better": LessIsBetter,
    "more-is-better": MoreIsBetter,
    "cyclic": Cyclic,
    "date": Date,
    "ordinal": Ordinal,
    "table": Table,
    "taxonomy": Taxonomy,
    "ip-prefix": IPPrefix,
    "set-overlap": SetOverlap,
    "edit-distance": EditDistance,
    "word-overlap": WordOverlap,
    "custom": Custom,
}

__all__ = [
    "Custom",
    "Cyclic",
    "Date",
    "EditDistance",
    "Exponential",
    "IPPrefix",
    "LessIsBetter",
    "Linear",
    "Measure",
    "MoreIsBetter",
    "Ordinal",
    "Polynomial",
    "SetOverlap",
    "Sigmoid",
    "Table",
    "Taxonomy",
    "Threshold",
    "WordOverlap",
    "register",
]
