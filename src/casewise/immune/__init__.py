"""Dendritic cell algorithms, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from casewise.immune.estimators import DCA, SIDCA, DeterministicDCA

__all__ = ["DCA", "SIDCA", "DeterministicDCA"]


def __getattr__(name: str) -> Any:
    """Incidents use the cells alone, and should not wait for scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'casewise.immune' has no attribute {name!r}")
    return getattr(import_module("casewise.immune.estimators"), name)
