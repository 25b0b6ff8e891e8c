"""The web application: each route, with its errors and headers."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from google.protobuf.message import Message
from grpc import StatusCode
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route as Path
from starlette.types import ASGIApp, Receive, Scope, Send

from rankband.security import is_loopback
from rankband_core.errors import STATUS, Reason, as_failure
from rankband_core.metrics import Meters
from rankband_core.server.auth.caller import CALLER
from rankband_core.server.auth.gate import Gate
from rankband_core.server.services import Service
from rankband_router.http import headers, openapi, queries
from rankband_router.http.console import files
from rankband_router.http.console.routes import ROUTES as CONSOLE_ROUTES
from rankband_router.http.routes import ROUTES, Body, Call, Route, body_of, find_board

_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.DATA_LOSS: 500,
    StatusCode.UNAVAILABLE: 503,
}
_ALWAYS = {"x-content-type-options": "nosniff"}
# A token is no cookie: a page has none but its own, so every origin may ask.
_WITH_AUTH = headers.ANY_ORIGIN | {"vary": "Authorization"}
_ADVICE = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
_PREFLIGHT = {
    "access-control-allow-methods": "GET, HEAD",
    "access-control-allow-headers": "Authorization, If-None-Match",
    "access-control-max-age": "600",
}


def application(services: Sequence[Service], gate: Gate, meters: Meters) -> Starlette:
    handlers = {
        method.input_type.full_name: gate.guard(method, handler)
        for service in services
        for method, handler in service.methods()
    }

    def call(request: Message) -> Any:
        """The one way from HTTP to the data."""
        return handlers[request.DESCRIPTOR.full_name](request)

    description = body_of(openapi.description())

    async def describe(request: Request) -> Response:
        return _reply(request, description, {"cache-control": headers.PRIVATE})

    paths = [
        Path(route.path, partial(_answer, gate, meters, call, route), methods=["GET", "OPTIONS"])
        for route in (*ROUTES, *CONSOLE_ROUTES)
    ]
    paths += [Path(path, partial(_console_file, *file)) for path, file in files.by_path().items()]
    paths += [Path(path, _to_console) for path in ("/", files.PATH.rstrip("/"))]
    app = Starlette(
        routes=[*paths, Path("/openapi.json", describe)],
        # Without auth the port is on loopback. With it, a page can read only what its own token allows.
        middleware=[] if gate.identify else [Middleware(_LoopbackOnly)],
        exception_handlers={HTTPException: _no_route},
    )
    # A redirect would be built from the Host header.
    app.router.redirect_slashes = False
    return app


async def _answer(gate: Gate, meters: Meters, call: Call, route: Route, request: Request) -> Response:
    board, shared, access = None, route.shared, _WITH_AUTH if gate.identify else {}
    began_s = perf_counter()
    try:
        if gate.identify:
            if request.method == "OPTIONS":
                return _preflight(access)
            authorization = request.headers.get("authorization", "")
            CALLER.set(await gate.identify(authorization))
            # What a token reads, such as a page past the public top, must stay out of shared caches.
            shared = shared and not authorization
        if name := request.path_params.get("board"):
            board = await find_board(call, name)
            access = access or headers.cross_origin(board)
        if request.method == "OPTIONS":
            return _preflight(access)
        body = await route.read(call, board, queries.parse(request.scope["query_string"], route.query))
    except Exception as error:
        failure = as_failure(error)
        meters.failures["http", route.path, failure.reason] += 1
        status = 429 if failure.reason is Reason.RATE_LIMITED else _STATUS[STATUS[failure.reason]]
        return _error(status, failure.reason, str(failure), access)
    finally:
        meters.call_s["http", route.path].observe(perf_counter() - began_s)
    return _reply(request, body, {"cache-control": headers.cache_control(board, shared, body.exact)} | access)


async def _console_file(body: Body, media_type: str, request: Request) -> Response:
    return _reply(request, body, files.HEADERS, media_type)


async def _to_console(request: Request) -> Response:
    # Relative, as are all of the page's addresses, so that a proxy may serve it under any prefix.
    return RedirectResponse(files.PATH.lstrip("/"))


def _preflight(access: dict[str, str]) -> Response:
    return Response(None, 204, _ALWAYS | {"cache-control": headers.NEVER_KEPT} | (access and access | _PREFLIGHT))


def _reply(request: Request, body: Body, more: dict[str, str], media_type: str = "application/json") -> Response:
    sent = {**_ALWAYS, **more, "etag": body.etag}
    if headers.matches(request.headers.get("if-none-match", ""), body.etag):
        return Response(None, 304, sent)
    return Response(body.data, 200, sent, media_type)


def _error(status: int, reason: str, message: str, more: dict[str, str]) -> Response:
    sent = {**_ALWAYS, **more, "cache-control": headers.NEVER_KEPT} | _ADVICE.get(status, {})
    return Response(body_of({"error": {"reason": reason, "message": message}}).data, status, sent, "application/json")


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        return _error(405, "READ_ONLY", "HTTP only reads; writes use the gRPC port", dict(error.headers or {}))
    return _error(404, "PATH_NOT_FOUND", "nothing is served here; /openapi.json lists the paths", {})


class _LoopbackOnly:
    """A web page can point its own host name at 127.0.0.1, and the browser then lets it read: DNS rebinding."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A browser always sends a Host.
        if is_loopback(Headers(scope=scope).get("host", "localhost")):
            return await self._app(scope, receive, send)
        message = "on loopback, the Host header must be localhost or a loopback address; have a proxy send that"
        return await _error(403, "HOST_NOT_ALLOWED", message, {})(scope, receive, send)
