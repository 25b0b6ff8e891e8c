"""Who may read a reply, and who may keep it."""

from rankband.v1 import types_pb2 as pb

NEVER_KEPT = "no-store"
# A browser may keep it, and asks each time whether it still holds.
PRIVATE = "private, no-cache"
_STALE_IF_ERROR_S = 86_400
ANY_ORIGIN = {"access-control-allow-origin": "*", "access-control-expose-headers": "ETag"}
ALWAYS = {"x-content-type-options": "nosniff"}
HOST_RULE = "on loopback, the Host header must be localhost or a loopback address; have a proxy send that"
_ADVICE = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def of_uncached(status: int) -> dict[str, str]:
    return ALWAYS | {"cache-control": NEVER_KEPT} | _ADVICE.get(status, {})


def cache_control(board: pb.Board | None, shared: bool, exact: bool) -> str:
    if not (shared and board and board.public):
        return PRIVATE
    if not exact:
        # Long enough to take a burst off a cluster in trouble.
        return "public, max-age=1"
    return f"public, max-age={board.cache_s}, stale-if-error={_STALE_IF_ERROR_S}"


def cross_origin(board: pb.Board | None) -> dict[str, str]:
    """The same for every origin, and sent unasked, so a cache needs one copy."""
    if board and board.public:
        return ANY_ORIGIN
    return {}


def matches(if_none_match: str, etag: str) -> bool:
    """A proxy that compresses makes a tag weak, and it still counts."""
    return any(tag.strip().removeprefix("W/") in (etag, "*") for tag in if_none_match.split(","))
