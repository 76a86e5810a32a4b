"""An analyst's inbox: stored alerts, their groups, and the decisions on them."""

from casewise.triage.inbox import Inbox

__all__ = ["Inbox"]
