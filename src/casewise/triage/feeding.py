"""A growing log into the inbox. The place in it is stored with the alerts, so none comes twice."""

import threading
from contextlib import closing
from functools import partial
from pathlib import Path

from casewise.casebase.bookmark import Place
from casewise.casebase.following import pieces
from casewise.tables import ReadOptions
from casewise.traffic.tail import Tail
from casewise.triage.inbox import Inbox


def follow(inbox: Inbox, log: Path, options: ReadOptions, stop: threading.Event) -> None:
    stream = inbox.base.stream()
    with inbox.lock, inbox.ledger.changing():
        place = Place(inbox.ledger.connection, log, stream)
        position = place.resume()
    with closing(Tail(log, options, position)) as tail:
        for results in pieces(stream, tail, stop):
            inbox.add(results, partial(place.save, tail.position))
