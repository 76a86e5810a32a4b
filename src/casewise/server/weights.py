"""Routes for the weights, the experts' scores and the library."""

import io
from typing import Annotated, Any

from fastapi import Response
from pydantic import Field

from casewise.server import bodies
from casewise.server.jobs import Job
from casewise.server.plumbing import Analyst, Asked, At, Sent, Text, reply, router
from casewise.tables.writing import WRITERS
from casewise.weights import methods

routes = router("Weights")

Shares = dict[str, Annotated[float, Field(ge=0)]]


@routes.get("/weights")
def weights(desk: At) -> Response:
    """The global weights and each label's, the library, and what the experts dispute."""
    own, panel = desk.base.weights, desk.base.state.model.tuning.panel
    found = own.describe()
    found["cases"] = len(found["cases"])
    experts = {
        "experts": panel.experts if panel else [],
        "disputes": own.disputes() if panel else [],
    }
    return reply(found | experts | {"library": own.library.entries(), "methods": methods.NAMES})


class Setting(Asked):
    weights: Shares | None = Field(description="Shares of 1. null hands all back to learning")
    label: Text | None = None
    note: Text | None = None
    dry_run: bool = False


@routes.post("/weights", status_code=202, response_model=Job)
def set_weights(desk: At, who: Analyst, asked: Setting) -> Response:
    """Fix some weights. The job's result has the held-out accuracy before and after."""
    title = "Trying the weights" if asked.dry_run else "Setting the weights"

    def work() -> Any:
        return desk.changed(desk.base.weights.set(**asked.model_dump(), who=who))

    return reply(desk.jobs.start(title, who, work), 202)


class Learning(Asked):
    method: Text | None = None
    note: Text | None = None
    force: bool = Field(False, description="Keep the result even if it validates worse")


@routes.post("/weights/learn", status_code=202, response_model=Job)
def learn(desk: At, who: Analyst, asked: Learning) -> Response:
    """Learn the weights again from all the cases."""

    def work() -> Any:
        return desk.changed(desk.base.weights.learn(**asked.model_dump(), who=who))

    return reply(desk.jobs.start("Learning the weights", who, work), 202)


class Wish(Asked):
    weights: Shares
    self_correct: bool = False


@routes.post("/weights/suggest")
def suggest(desk: At, asked: Wish) -> Response:
    """The library entry most like the shares given."""
    return reply(desk.base.weights.library.suggest(**asked.model_dump()))


class Saving(Asked):
    name: Text
    label: Text | None = None
    note: Text | None = None


@routes.post("/weights/library")
def save(desk: At, who: Analyst, asked: Saving) -> Response:
    """Save the weights in force to the library."""
    return reply(desk.base.weights.library.save(**asked.model_dump(), who=who))


@routes.get(
    "/weights/questionnaire.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def questionnaire(desk: At, next_round: bool = False) -> Response:
    """A sheet to score, or the experts' last scores with the disputed ones marked."""
    WRITERS[".csv"]([desk.base.weights.questionnaire(next_round=next_round)], text := io.BytesIO())
    return Response(text.getvalue(), media_type="text/csv")


@routes.post("/weights/questionnaire", openapi_extra=bodies.FILE)
def filled_in(desk: At, who: Analyst, body: Sent) -> Response:
    """Store a filled-in sheet. Rows that name no expert are the caller's."""
    return reply({"change": desk.base.weights.consult({who: body.whole()}, who=who)})


class Scores(Asked):
    label: Text
    scores: dict[str, Annotated[float, Field(ge=0, le=10)]]


@routes.post("/weights/scores")
def score(desk: At, who: Analyst, asked: Scores) -> Response:
    """Store how much the caller thinks that each feature tells of one label, from 0 to 10."""
    return reply({"change": desk.base.weights.score(asked.label, asked.scores, who=who)})
