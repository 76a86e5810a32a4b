"""Routes for how well the base does."""

import time
from typing import Any

from fastapi import Response

from casewise.casebase.state import State
from casewise.server import bodies
from casewise.server.desk import Desk
from casewise.server.jobs import Job
from casewise.server.plumbing import Analyst, At, Sent, reply, router
from casewise.triage.inbox import name_of

routes = router("Quality")


def _keep(desk: Desk, name: str, source: str, state: State, figures: Any, selection: Any) -> None:
    from casewise.evaluation.report import INK, plots

    found = {
        "source": source,
        "revision": state.revision,
        "state": name_of(state),
        "time": time.time(),
        "ink": INK,
    }
    found |= {"figures": figures or selection, "plots": plots(figures, selection)}
    with desk.inbox.lock, desk.inbox.ledger.changing():
        desk.inbox.ledger.put_mark(name, found)


@routes.get("/quality")
def quality(desk: At) -> Response:
    """The latest evaluation and selection path, each with its figures and its plots as SVG."""
    with desk.inbox.lock:
        return reply({name: desk.inbox.ledger.mark(name) for name in ("evaluation", "selection")})


@routes.post("/quality/held-out", status_code=202, response_model=Job)
def measure(desk: At, who: Analyst) -> Response:
    """Evaluate on the base's own held-out cases."""

    def work() -> None:
        from casewise.evaluation.metrics import held_out

        state = desk.base.state
        figures = held_out(desk.base)
        _keep(desk, "evaluation", "held-out cases", state, figures, None)

    return reply(desk.jobs.start("Evaluating on held-out cases", who, work), 202)


@routes.post("/quality/uploads", status_code=202, response_model=Job, openapi_extra=bodies.FILE)
def evaluate(desk: At, who: Analyst, body: Sent) -> Response:
    """Evaluate on a file of labelled records."""

    def work() -> None:
        from casewise import evaluation

        state = desk.base.state
        figures = evaluation.evaluate(desk.base, body.batches())
        _keep(desk, "evaluation", body.name, state, figures, None)

    body.unpack()
    return reply(desk.jobs.start(f"Evaluating on {body.name}", who, work), 202)


@routes.post("/quality/selection", status_code=202, response_model=Job)
def select(desk: At, who: Analyst) -> Response:
    """Show the path that `build --select` took or, if it took none, that of a forward search."""

    def work() -> None:
        from casewise.evaluation.selecting import built_path, search_path

        state, built = desk.base.state, built_path(desk.base)
        source = "the build" if built else "a forward search"
        _keep(desk, "selection", source, state, None, built or search_path(desk.base))

    return reply(desk.jobs.start("Searching for features", who, work), 202)
