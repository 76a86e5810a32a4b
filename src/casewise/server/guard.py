"""What every request passes first: its token, its size, and the headers that fence the browser in.

The token travels in a header and never in a cookie, so no other site can make the browser send it.
"""

import time
from typing import Any

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from casewise.server.tokens import Tokens

LARGEST_JSON, LARGEST_RECORDS, LARGEST_UPLOAD = 1 << 20, 1 << 26, 1 << 30
LIMITS = dict.fromkeys(["/api/detect", "/api/teach", "/api/cases"], LARGEST_RECORDS)
LIMITS |= dict.fromkeys(["/api/uploads", "/api/quality/uploads"], LARGEST_UPLOAD)

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_BUCKETS = (0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 60)


def limit_of(path: str) -> int:
    return LIMITS.get(path, LARGEST_JSON)


def too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The limit here is {limit >> 20:,} MiB, packed or unpacked.")


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, registry: CollectorRegistry) -> None:
        self._app, self._tokens = app, tokens
        self._seconds = Histogram(
            "casewise_request_seconds",
            "Time to answer",
            ["route", "status"],
            registry=registry,
            buckets=_BUCKETS,
        )

    def _refusal(self, scope: Scope, limit: int) -> JSONResponse | None:
        headers = Headers(scope=scope)
        kind, _, token = headers.get("authorization", "").partition(" ")
        scope["caller"] = (
            self._tokens.caller(token.strip().encode()) if kind.lower() == "bearer" else None
        )
        if scope["path"].startswith("/api") and scope["caller"] is None:
            detail = 'Send the token that `casewise serve` printed, as "Authorization: Bearer …".'
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > limit:
            return JSONResponse({"detail": too_large(limit).detail}, 413)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, limit, received = time.perf_counter(), limit_of(scope["path"]), 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large(limit)
            return message

        async def sending(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                route = getattr(scope.get("route"), "name", None) or "other"
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await (self._refusal(scope, limit) or self._app)(scope, counting, sending)
