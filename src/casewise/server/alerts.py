"""Routes for the inbox."""

import io
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from fastapi import HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from casewise.casebase.explanation import Explanation
from casewise.errors import ColumnsError
from casewise.server import bodies
from casewise.server.jobs import Job
from casewise.server.plumbing import Analyst, Asked, At, Id, Number, Sent, Text, reply, router
from casewise.tables.writing import WRITERS
from casewise.triage import deciding, views

routes = router("Inbox")

Kind = Literal["rule", "known", "novel", "doubtful", "clear"]
Status = Literal["open", "confirmed", "corrected", "dismissed", "muted", "cleared", "any"]


class Filter(Asked):
    status: Status = "open"
    kind: list[Kind] = Field([], description="By default, all")
    q: Annotated[str, Field(max_length=200, description="Words that must all occur")] = ""
    host: Text | None = None
    group: Number | None = None
    start: float | None = Field(None, description="Seconds since 1970")
    stop: float | None = None

    def made(self) -> views.Filter:
        status, kinds = None if self.status == "any" else self.status, tuple(self.kind)
        return views.Filter(status, kinds, self.q, self.host, self.group, self.start, self.stop)


class Page(Filter):
    offset: Annotated[int, Field(ge=0, le=10_000_000)] = 0
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class Overview(Page):
    order: Literal["rank", "newest", "teach", "hosts"] = "rank"


@routes.get("/inbox")
def inbox(desk: At, asked: Annotated[Overview, Query()]) -> Response:
    """Groups of like alerts, or hosts, with a timeline. A group's `id` is one of its alerts'."""
    lessons, is_current = desk.lessons() if asked.order == "teach" else (None, True)
    rows = slice(asked.offset, asked.offset + asked.limit)
    found = views.overview(desk.inbox.table(), asked.made(), asked.order, lessons, rows)
    return reply(found | {"is_current": is_current})


@routes.get("/alerts")
def alerts(desk: At, asked: Annotated[Page, Query()]) -> Response:
    """Single alerts, newest first."""
    table = desk.inbox.table()
    ids = asked.made().on(table).select("id").collect()["id"]
    page = ids.reverse().slice(asked.offset, asked.limit)
    rows = table[(page - table["id"][0]).to_numpy()] if len(page) else []
    return reply({"total": len(ids), "rows": rows})


@routes.get(
    "/alerts.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}}
)
def alerts_as_csv(desk: At, asked: Annotated[Filter, Query()]) -> Response:
    """The alerts that pass the filter. Text that a spreadsheet would run gets an apostrophe."""
    when = (pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
    found = asked.made().on(desk.inbox.table()).drop("group", "distance").with_columns(when)

    def parts() -> Iterator[bytes]:
        table = found.select("id", pl.exclude("id")).collect()
        for start in range(0, max(table.height, 1), 50_000):
            WRITERS[".csv"]([table.slice(start, 50_000)], text := io.BytesIO())
            yield text.getvalue().split(b"\n", start > 0)[-1]

    return StreamingResponse(parts(), media_type="text/csv")


@routes.get("/alerts/{number}")
def alert(desk: At, number: Id) -> Response:
    """An alert, the decision on it, and why the base judges it as it does now."""
    if (found := desk.inbox.table().filter(id=number)).is_empty():
        raise HTTPException(404, f"There is no alert {number}. It may have expired.")
    own = found.row(0, named=True)
    decision = desk.inbox.decisions()[own["decision"] - 1]._asdict() if own["decision"] else None
    record, own["decision"] = desk.inbox.records(np.array([number])), decision
    try:
        return reply(own | {"why": desk.base.explain(record, 0, 3)})
    except ColumnsError:
        summary = "The case base was built anew on other columns, and cannot judge this record."
        return reply(
            own | {"why": Explanation(summary, {}, record.row(0, named=True), [], None, None)}
        )


class Deciding(Asked):
    alert: Number
    action: Literal["teach", "dismiss", "mute"]
    group: Filter | None = Field(None, description="Also all like it that pass this filter")
    label: Text | None = None
    normal: bool = Field(False, description="A new label means harmless")
    note: Text | None = None
    scope: Text | None = None
    expires: Text | None = None
    overrules: Number = Field(0, description="The id of the decision that the alert has, if any")
    newest: Number | None = Field(None, description="From the preview. Later alerts stay open")

    def made(self) -> deciding.Verdict:
        return deciding.Verdict(
            group=self.group.made() if self.group else None, **self.model_dump(exclude={"group"})
        )


@routes.post("/decisions/preview")
def preview(desk: At, _: Analyst, asked: Deciding) -> Response:
    """How many open alerts and known attacks a decision would change."""
    return reply(deciding.preview(desk.inbox, asked.made()))


@routes.post("/decisions")
def decide(desk: At, who: Analyst, asked: Deciding) -> Response:
    """Teach an alert or its group, dismiss it, or mute its like while still counting them."""
    return reply(desk.changed(deciding.decide(desk.inbox, asked.made(), who)))


@routes.get("/decisions")
def decisions(desk: At, last: Annotated[int, Query(ge=1, le=10_000)] = 200) -> Response:
    """The latest decisions, oldest first."""
    return reply([each._asdict() for each in desk.inbox.decisions()[-last:]])


@routes.post("/decisions/{number}/undo")
def undo_decision(desk: At, who: Analyst, number: Id) -> Response:
    """Open its alerts again, and revert what it taught."""
    return reply(desk.changed(deciding.undo(desk.inbox, number, who)._asdict()))


@routes.post("/uploads", status_code=202, response_model=Job, openapi_extra=bodies.FILE)
def upload(desk: At, who: Analyst, body: Sent) -> Response:
    """Judge a file in the background, and put its alerts in the inbox."""

    def work() -> dict[str, Any]:
        counts = Counter[str](records=0, kept=0)
        for result in desk.base.stream().judge_batches(body.batches()):
            counts.update(desk.inbox.add([result]))
            desk.detected += result.frame.height
        return dict(counts)

    body.unpack()
    return reply(desk.jobs.start(f"Judging {body.name}", who, work), 202)
