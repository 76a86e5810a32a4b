"""The application, and running it."""

import gc
import socket
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from prometheus_client import CollectorRegistry, ProcessCollector
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

from casewise.errors import CasewiseError, StoreError
from casewise.server import alerts, cases, judging, quality, status, weights
from casewise.server.desk import Desk
from casewise.server.guard import Guard
from casewise.server.plumbing import reply
from casewise.server.tokens import Tokens

HOST = "127.0.0.1"
_PAGES = Path(__file__).with_name("pages")


def application(desk: Desk, tokens: Tokens) -> FastAPI:
    app = FastAPI(
        title="casewise",
        version=version("casewise"),
        description="Every call under /api/ needs a token. Changes need an analyst's.",
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.desk, app.state.registry = desk, CollectorRegistry()
    app.state.registry.register(status.Readings(desk))
    ProcessCollector(registry=app.state.registry)
    for module in (judging, alerts, cases, weights, quality, status):
        app.include_router(module.routes)
    app.mount("/pages", StaticFiles(directory=_PAGES))
    app.add_api_route("/", lambda: FileResponse(_PAGES / "index.html"), include_in_schema=False)
    for kind in (CasewiseError, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, tokens=tokens, registry=app.state.registry)
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}]
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return reply({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
    return reply({"detail": str(error)}, 503 if isinstance(error, StoreError | OSError) else 400)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port), backlog=512)
    except OSError as error:
        problem = str(error.strerror).split(" (")[0]
        raise CasewiseError(f"Cannot listen on port {port}: {problem}. Try --port 0.") from None


def warm(desk: Desk) -> None:
    """Load the kernels, so that the first request is as quick as the rest."""
    if len(desk.base):
        case = desk.base.find({}, 1, where="case_id >= 0")
        desk.base.explain(desk.base.cases(case["case_id"].to_list()))
    gc.freeze()


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until interrupted."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings: dict[str, Any] = {"log_level": "warning", "server_header": False, "ws": "none"}
    config = uvicorn.Config(app, lifespan="off", timeout_graceful_shutdown=5, **settings)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
