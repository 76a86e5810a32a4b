"""How well a case base does on labelled records, alone and beside other methods."""

from casewise.evaluation.metrics import evaluate

__all__ = ["evaluate"]
