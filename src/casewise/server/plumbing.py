"""What the routes share: who is calling, the body, and how answers are written."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json
from starlette.datastructures import MutableHeaders

from casewise.server.bodies import Body, parsed
from casewise.server.desk import Desk
from casewise.server.tokens import ANALYST
from casewise.tables import ReadOptions

LARGEST_ID = 1 << 53


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Problem(BaseModel):
    detail: str


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            # Python's own parser lets through nesting and half characters that nothing can store.
            if self.body_field and (content := await request.body()):
                parsed(content)
                # It is JSON, whatever curl called it.
                MutableHeaders(scope=request.scope)["content-type"] = "application/json"

                async def again() -> Any:
                    return {"type": "http.request", "body": content}

                request = Request(request.scope, again)
            return await handle(request)

        return checked


def router(tag: str) -> APIRouter:
    meanings = {
        400: "The request cannot be met, and `detail` says why",
        401: "The token is missing or wrong",
        403: "That takes an analyst's token",
        404: "There is no such thing",
        413: "The body is past its limit",
        422: "A parameter or field is not as described",
        429: "Too many jobs are waiting",
        503: "The case base's file cannot be used",
    }
    problems: Any = {code: {"model": Problem, "description": why} for code, why in meanings.items()}
    return APIRouter(prefix="/api", tags=[tag], responses=problems, route_class=_Route)


def reply(content: Any, status: int = 200) -> Response:
    """Infinite numbers become text, as JSON has none."""

    def plain(value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return value.to_dicts()
        return list(value) if isinstance(value, range) else getattr(value, "item", value.__str__)()

    text = to_json(content, inf_nan_mode="strings", bytes_mode="hex", fallback=plain)
    return Response(text, status, media_type="application/json")


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


async def analyst(request: Request) -> str:
    if request.scope["caller"].role != ANALYST:
        raise HTTPException(403, "This token may only read.")
    return request.scope["caller"].name


async def _body(
    request: Request,
    name: Annotated[str, Query(max_length=200, description="What messages call it")] = "The body",
    encoding: Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_-]{1,20}$")] = None,
    decimal: Literal[".", ","] | None = None,
    sheet: Annotated[str | None, Query(max_length=200)] = None,
) -> Body:
    return await Body.of(
        request, name, ReadOptions(encoding, None, decimal, sheet, has_no_options=True)
    )


At = Annotated[Desk, Depends(_desk)]
Analyst = Annotated[str, Depends(analyst)]
Sent = Annotated[Body, Depends(_body)]
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Number = Annotated[int, Field(ge=0, le=LARGEST_ID)]
Text = Annotated[str, Field(max_length=2000)]
Cell = str | float | int | bool | list[str] | None
