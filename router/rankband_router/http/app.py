"""The web application: each route, with its errors and headers."""

from collections.abc import Sequence
from functools import cache, partial
from time import perf_counter
from typing import Any

from google.protobuf.message import Message
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route as Path
from starlette.types import ASGIApp, Receive, Scope, Send

from rankband.security import is_loopback
from rankband_core.errors import as_failure
from rankband_core.metrics import Meters
from rankband_core.server.auth.caller import CALLER
from rankband_core.server.auth.gate import Gate
from rankband_core.server.services import Service, decoding
from rankband_router.http import errors, headers, openapi, queries, scores
from rankband_router.http.console import files, session, support
from rankband_router.http.console.routes import ROUTES as CONSOLE_ROUTES
from rankband_router.http.routes import ROUTES, Body, Call, Route, body_of, find_board
from rankband_router.http.watching import Watches

# A token is no cookie: a page has none but its own, so every origin may ask.
_WITH_AUTH = headers.ANY_ORIGIN | {"vary": "Authorization"}
_PREFLIGHT = {
    "access-control-allow-methods": "GET, HEAD",
    "access-control-allow-headers": "Authorization, If-None-Match",
    "access-control-max-age": "600",
}


def caller(services: Sequence[Service], gate: Gate) -> Call:
    handlers = {
        method.input_type.full_name: decoding(method, gate.guard(method, handler))
        for service in services
        for method, handler in service.methods()
    }

    def call(request: Message) -> Any:
        """The one way from a route to the data."""
        return handlers[request.DESCRIPTOR.full_name](request)

    return call


def application(services: Sequence[Service], call: Call, gate: Gate, meters: Meters, on_api_port: bool) -> Starlette:
    routes = (*ROUTES, Watches().route)
    description = cache(lambda: body_of(openapi.description(routes, services)))

    async def describe(request: Request) -> Response:
        return _reply(request, description(), {"cache-control": headers.PRIVATE})

    paths = [
        Path(route.path, partial(_answer, gate, meters, call, route), methods=["GET", "OPTIONS"])
        for route in (*routes, *CONSOLE_ROUTES, *support.ROUTES, session.route(on_api_port))
    ]
    paths += [Path(path, partial(_console_file, *file)) for path, file in files.by_path().items()]
    paths += [Path(scores.PATH, _no_writes, methods=["POST"])]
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
        return errors.response(errors.status_of(failure), failure.reason, str(failure), access)
    finally:
        meters.call_s["http", route.path].observe(perf_counter() - began_s)
    if isinstance(body, Response):
        body.headers.update(headers.ALWAYS | access)
        return body
    return _reply(request, body, {"cache-control": headers.cache_control(board, shared, body.exact)} | access)


async def _console_file(body: Body, media_type: str, request: Request) -> Response:
    return _reply(request, body, files.HEADERS, media_type)


async def _to_console(request: Request) -> Response:
    # Relative, as are all of the page's addresses, so that a proxy may serve it under any prefix.
    return RedirectResponse(files.PATH.lstrip("/"))


def _preflight(access: dict[str, str]) -> Response:
    return Response(None, 204, headers.of_uncached(204) | (access and access | _PREFLIGHT))


def _reply(request: Request, body: Body, more: dict[str, str], media_type: str = "application/json") -> Response:
    sent = {**headers.ALWAYS, **more, "etag": body.etag}
    if headers.matches(request.headers.get("if-none-match", ""), body.etag):
        return Response(None, 304, sent)
    return Response(body.data, 200, sent, media_type)


async def _no_writes(request: Request) -> Response:
    raise HTTPException(405)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        message = f"this only reads; POST scores to {scores.PATH} on the API port"
        return errors.response(405, "READ_ONLY", message, dict(error.headers or {}))
    return errors.response(404, "PATH_NOT_FOUND", "nothing is served here; /openapi.json lists the paths", {})


class _LoopbackOnly:
    """A web page can point its own host name at 127.0.0.1, and the browser then lets it read: DNS rebinding."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A browser always sends a Host.
        if is_loopback(Headers(scope=scope).get("host", "localhost")):
            return await self._app(scope, receive, send)
        return await errors.response(403, "HOST_NOT_ALLOWED", headers.HOST_RULE, {})(scope, receive, send)
