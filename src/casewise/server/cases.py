"""Routes for the cases."""

from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from casewise import progress
from casewise.server import bodies
from casewise.server.plumbing import Analyst, Asked, At, Cell, Id, Number, Sent, Text, reply, router

routes = router("Cases")

Where = Annotated[str, Field(max_length=5000, description='Such as "price < 5000 and fuel = gas"')]
Count = Annotated[int, Field(ge=1, le=1000)]


class Browsing(Asked):
    where: Where = ""
    start: Number = Field(0, description="The lowest id")
    limit: Count = 50


@routes.get("/cases")
def cases(desk: At, asked: Annotated[Browsing, Query()]) -> Response:
    """Cases in use, by rising id."""
    where = f"case_id >= {asked.start}" + f" and ({asked.where})" * bool(asked.where.strip())
    return reply(desk.base.find({}, asked.limit, where=where).drop("similarity"))


class Search(Asked):
    query: dict[str, Cell] = Field(description="Features left out or blank do not count")
    k: Count = 10
    where: Where | None = None
    weights: dict[str, float] | None = None
    floor: float = 0.0
    diverse: bool = False


@routes.post("/find")
def find(desk: At, asked: Search) -> Response:
    """The cases most like an example."""
    with progress.noticing((notices := list[str]()).append):
        return reply({"cases": desk.base.find(**asked.model_dump()), "notices": notices})


@routes.post("/cases", openapi_extra=bodies.RECORDS)
def add(desk: At, who: Analyst, body: Sent, note: Text | None = None) -> Response:
    """Add records as ordinary cases."""
    with body.whole().locating() as records:
        return reply({"case_ids": desk.base.add(records, note, who=who)})


@routes.get("/cases/{number}")
def case(desk: At, number: Id) -> Response:
    return reply(desk.base.cases([number]).row(0, named=True))


class Edit(Asked):
    values: dict[str, Cell]
    note: Text | None = None


@routes.patch("/cases/{number}")
def edit(desk: At, who: Analyst, number: Id, asked: Edit) -> Response:
    """Change some of a case's columns."""
    values: dict[str, Any] = asked.values
    return reply(desk.changed(desk.base.edit(number, values, asked.note, who=who)._asdict()))


@routes.delete("/cases/{number}")
def retire(desk: At, who: Analyst, number: Id, note: Text | None = None) -> Response:
    """Take a case out of use. Undo brings it back."""
    return reply(desk.changed(desk.base.retire(number, note, who=who)._asdict()))
