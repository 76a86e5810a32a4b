"""Network traffic: every sensor's flows in one schema, their context, and rules over them."""

from casewise.traffic.reading import read, scan

__all__ = ["read", "scan"]
