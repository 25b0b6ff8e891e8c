"""What the API port serves beside gRPC: scores and every unary method by POST, and the HTTP port's reads by GET."""

import re
from collections.abc import Awaitable, Mapping

from grpc import StatusCode
from starlette.responses import Response

from rankband.security import is_loopback
from rankband_core.errors import Failure, Reason
from rankband_core.server.methods import Method
from rankband_core.server.web import Application, Event, Receive, Send, for_http
from rankband_router.http import connect, errors, headers, scores
from rankband_router.http.routes import Call

_SCORES = re.compile(scores.PATH.format(board="([^/]+)"))
_SUBMIT = "/rankband.v1.LeaderboardService/SubmitScores"
_PREFLIGHT = {
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "Authorization, Content-Type, Content-Encoding, Idempotency-Key, "
    "Connect-Protocol-Version, Connect-Timeout-Ms",
    "access-control-max-age": "600",
}


class ApiPort:
    def __init__(self, methods: Mapping[str, Method], call: Call, reads: Application, has_auth: bool) -> None:
        self._methods = methods
        self._call = call
        self._reads = for_http(reads)
        self._has_auth = has_auth
        # A token is no cookie: a page has none but its own, so every origin may ask.
        self._access = headers.ANY_ORIGIN if has_auth else {}

    def __call__(self, scope: Event, receive: Receive, send: Send) -> Awaitable[None]:
        scored = _SCORES.fullmatch(scope["path"])
        method = self._methods.get(_SUBMIT if scored else scope["path"])
        if not method:
            return self._reads(scope, receive, send)
        call = (scores.ScoresCall if scored else connect.ConnectCall)(scope, receive, send, self._access)
        if refusal := self._refusal(scope["method"], call.headers):
            return refusal(scope, receive, send)
        if isinstance(call, connect.ConnectCall):
            call.method = method.descriptor
            if not connect.is_unary(method.descriptor):
                streams = Failure(Reason.NOT_POSSIBLE, "this method streams, so it needs gRPC")
                return call.respond(*call.failed(StatusCode.UNIMPLEMENTED, streams))
        elif scored and isinstance(call, scores.ScoresCall):
            call.call, call.name = self._call, scored[1]
        return method.answer(call)

    def _refusal(self, verb: str, given: Mapping[bytes, bytes]) -> Response | None:
        # With auth off, whoever reaches the port is an admin, and a browser would reach it for any page. It names that
        # page in every POST. A page can also point its own host name at 127.0.0.1.
        if not self._has_auth and b"origin" in given:
            return errors.response(403, "ORIGIN_NOT_ALLOWED", "with auth off, a web page may not call the API", {})
        if not (self._has_auth or is_loopback(given.get(b"host", b"localhost").decode("latin-1"))):
            return errors.response(403, "HOST_NOT_ALLOWED", headers.HOST_RULE, {})
        if verb == "OPTIONS":
            return Response(None, 204, self._access and self._access | _PREFLIGHT)
        if verb != "POST":
            return errors.response(405, "POST_ONLY", "this path takes only POST", self._access | {"allow": "POST"})
        if given.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
            return errors.response(415, "NOT_JSON", "send the header `Content-Type: application/json`", self._access)
        return None
