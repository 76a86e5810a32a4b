"""Routes about the server and the base as a whole."""

from collections.abc import Iterator

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from casewise.casebase.scopes import source_column
from casewise.server.desk import Desk
from casewise.server.jobs import Job
from casewise.server.plumbing import At, Id, reply, router
from casewise.similarity import roles
from casewise.triage.inbox import MOST_ALERTS, name_of

routes = router("Status")

_SUGGESTED = 50


@routes.get("/health")
def health(desk: At) -> Response:
    """200 if the base can be read and the work in the background goes on, else 503."""
    if problems := dict(desk.problems):
        return reply({"detail": " ".join(f"{what}: {why}" for what, why in problems.items())}, 503)
    return reply({"status": "ok", "revision": desk.base.state.revision})


@routes.get("/status")
def status(request: Request, desk: At) -> Response:
    """The caller, and what is going on. `state` changes with the base, `version` with the inbox."""
    caller, due = request.scope["caller"], desk.inbox.due()
    return reply(
        {
            "name": caller.name,
            "role": caller.role,
            "revision": desk.base.state.revision,
            "state": name_of(desk.base.state),
            "version": desk.inbox.version,
            "judging": sum(run.summary.height for run in due),
            "records": desk.inbox.seen["records"],
            "following": desk.log,
            "jobs": desk.jobs.running(),
            "problems": dict(desk.problems),
            "notices": list(desk.notices),
        }
    )


@routes.get("/base")
def base(desk: At) -> Response:
    """What `casewise info --json` prints, with the columns and the retention."""
    state, path = desk.base.state, desk.base.path
    columns = state.schema.columns
    common = {
        f.name: [c for c in f.categories[:_SUGGESTED] if c.isprintable() and c]
        for f in state.schema.features
    }
    return reply(
        desk.base.info()
        | {"name": path and path.name, "columns": columns, "categories": common}
        | {"can_alert": state.can_alert, "host": source_column(columns)}
        | {"has_times": any(roles.named_role(name) == roles.TIME for name in columns)}
        | {"retention": {"days": desk.inbox.days, "alerts": MOST_ALERTS}}
    )


@routes.get("/jobs/{number}", response_model=Job)
def job(desk: At, number: Id) -> Response:
    return reply(desk.jobs.get(number))


@routes.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return PlainTextResponse(generate_latest(request.app.state.registry))


class Readings(Collector):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def collect(self) -> Iterator[Metric]:
        desk = self._desk
        yield GaugeMetricFamily("casewise_cases", "Cases in use", len(desk.base))
        yield GaugeMetricFamily("casewise_revision", "The latest change", desk.base.state.revision)
        yield GaugeMetricFamily("casewise_jobs", "Jobs that run or wait", len(desk.jobs.running()))
        yield CounterMetricFamily("casewise_detected", "Records judged on request", desk.detected)
        seen = desk.inbox.seen["records"]
        yield CounterMetricFamily("casewise_inbox_records", "Records judged for the inbox", seen)
        alerts = GaugeMetricFamily("casewise_alerts", "Stored alerts", labels=["status", "kind"])
        for state, kind, count in desk.inbox.table().group_by("status", "kind").len().rows():
            alerts.add_metric([state, kind], count)
        yield alerts
