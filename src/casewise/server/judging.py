"""Routes that judge records, teach, and keep the log."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from casewise.server import bodies
from casewise.server.plumbing import (
    Analyst,
    Asked,
    At,
    Cell,
    Number,
    Sent,
    Text,
    analyst,
    reply,
    router,
)

routes = router("Detecting and teaching")


@routes.post("/detect", openapi_extra=bodies.RECORDS)
async def detect(
    request: Request,
    desk: At,
    body: Sent,
    keep: Annotated[bool, Query(description="Also put the alerts in the inbox")] = False,
    all_columns: bool = False,
) -> Response:
    """A verdict for each record, in order. Flows have only each other as context."""

    def work() -> Response:
        with body.whole().locating() as records:
            stream = desk.base.stream(all_columns=all_columns)
            result = stream.judge(records)
        desk.detected += records.height
        if keep:
            desk.inbox.add([result])
        return Response(stream.table(result).write_json(), media_type="application/json")

    if keep:
        await analyst(request)
    return await run_in_threadpool(work)


class Question(Asked):
    record: dict[str, Cell]
    k: Annotated[int, Field(ge=1, le=20)] = 3


@routes.post("/explain")
def explain(desk: At, asked: Question) -> Response:
    """One record beside its precedents, its best rival and the closest normal case."""
    return reply(desk.base.explain([asked.record], 0, asked.k))


@routes.post("/teach", openapi_extra=bodies.RECORDS)
def teach(
    desk: At,
    who: Analyst,
    body: Sent,
    label: Annotated[Text | None, Query(description="Without it, their label column")] = None,
    note: Text | None = None,
    scope: Text | None = None,
    expires: Annotated[Text | None, Query(description="A span such as 30d, or a time")] = None,
    normal: Annotated[bool, Query(description="A new label means harmless")] = False,
    dry_run: bool = False,
) -> Response:
    """Add the records as corrections. They are on disk when this answers."""
    choices: dict[str, Any] = {"scope": scope, "expires": expires, "normal": normal}
    with body.whole().locating() as records:
        return reply(desk.base.teach(records, label, note, **choices, dry_run=dry_run, who=who))


@routes.get("/log")
def log(desk: At, last: Annotated[int, Query(ge=1, le=10_000)] = 200) -> Response:
    """The latest changes to the base, oldest first."""
    return reply(desk.base.log(last))


class Undoing(Asked):
    change: Number
    note: Text | None = None


@routes.post("/undo")
def undo(desk: At, who: Analyst, asked: Undoing) -> Response:
    """Revert a change."""
    return reply(desk.changed(desk.base.undo(asked.change, asked.note, who=who)._asdict()))
