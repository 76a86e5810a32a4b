"""Detect by precedent: verdicts with the past cases and features behind them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from casewise.errors import CasewiseError

if TYPE_CHECKING:
    from casewise.casebase import CaseBase
    from casewise.estimators import CaseClassifier, CaseRegressor
    from casewise.evaluation import evaluate
    from casewise.traffic import read

__all__ = ["CaseBase", "CaseClassifier", "CaseRegressor", "CasewiseError", "evaluate", "read"]

# Imported on first use, so that `casewise --help` loads neither Polars nor Numba.
_HOMES = {
    "CaseBase": "casebase",
    "CaseClassifier": "estimators",
    "CaseRegressor": "estimators",
    "evaluate": "evaluation",
    "read": "traffic",
}


def __getattr__(name: str) -> Any:
    if name in ("cluster", "immune", "measures", "selection"):
        return import_module(f"casewise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'casewise' has no attribute {name!r}")
    return getattr(import_module(f"casewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
