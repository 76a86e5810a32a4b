"""The cycle of building, detecting and teaching, and the store that keeps it."""

from casewise.casebase.base import CaseBase

__all__ = ["CaseBase"]
