"""Checks a request against its method's rule of access. `method_table` gives each method its rule."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from google.protobuf.field_mask_pb2 import FieldMask

from rankband.v1.admin_pb2 import GetBoardResponse
from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.auth.caller import SERVICE_SCOPE, Caller, Scope

# What players and the public see of a board. A field that is not listed, such as a limit on scores, is hidden.
_SHOWN = FieldMask(
    paths=[
        *("name", "description", "operator", "columns", "ties", "public", "cache_s", "live_top"),
        *("windows", "timezone", "grace_s", "seasons", "season_days", "retention_s"),
        *("segments", "segments_max", "exclusive_dimensions", "no_global"),
        *("schedule", "duration_s", "join_required", "max_entrants", "max_attempts"),
        *("leagues", "group_size", "promote", "demote", "tiers"),
    ]
)
_SUPPORT = Scope.SUPPORT


class Public(NamedTuple):
    """What is open to all."""

    has: Callable[[str], bool]  # by the board's name
    top: int


class Rule(NamedTuple):
    scope: Scope  # the least
    # The boards that a request touches. With None for all of them, a token that is limited to boards is refused.
    boards: Callable[[Any], Iterable[str] | None] = lambda _: None
    # For players and the public: why this request is not for them, if it is not, and what they see of the reply.
    objection: Callable[[Any, Caller, Public], str | None] | None = None
    trim: Callable[[Any], Any] | None = None


def check(rule: Rule, request: Any, caller: Caller, public: Public) -> None:
    """Looks no board up but to see if it is public, so a refusal is the same whether or not a board exists."""
    if caller.scope < rule.scope or (rule.scope is _SUPPORT and caller.scope is Scope.SERVER):
        raise _refusal(caller, f"this call needs the {rule.scope.word} scope")
    if caller.boards is not None:
        if (touched := rule.boards(request)) is None:
            raise _refusal(caller, "this call is not about one board, and the token is limited to some")
        if others := set(touched) - caller.boards:
            raise _refusal(caller, f"the token is not for the board {min(others)[:64]!r}")
    if caller.scope < SERVICE_SCOPE:
        assert rule.objection
        if objection := rule.objection(request, caller, public):
            raise _refusal(caller, objection)


def _refusal(caller: Caller, why: str) -> Failure:
    if caller.scope is Scope.PUBLIC:
        return Failure(Reason.UNAUTHENTICATED, f"no token was given, and {why}")
    return Failure(Reason.PERMISSION_DENIED, why)


def its_board(request: Any) -> Iterable[str]:
    return (request.board,)


def its_board_if_named(request: Any) -> Iterable[str]:
    """For a method whose handler leaves out the boards that a token is not for."""
    return (request.board,) if request.board else ()


def its_ladder(request: Any) -> Iterable[str]:
    return (request.ladder.board,)


def queried(request: Any) -> Iterable[str]:
    return ((query if query.HasField("ladder") else request).ladder.board for query in request.queries)


def own(request: Any, caller: Caller, _: Public) -> str | None:
    return None if request.player == caller.subject else "only a player's own token reads their place"


def own_if_named(request: Any, caller: Caller, public: Public) -> str | None:
    return own(request, caller, public) if request.player else None


def own_queries(request: Any, caller: Caller, public: Public) -> str | None:
    return next(filter(None, (own(query, caller, public) for query in request.queries)), None)


def own_surroundings(request: Any, caller: Caller, public: Public) -> str | None:
    if max(request.above, request.below) > limits.PLAYER_NEIGHBOURS_MAX:
        return f"a player sees at most {limits.PLAYER_NEIGHBOURS_MAX} on each side"
    return own(request, caller, public)


def own_friends(request: Any, caller: Caller, public: Public) -> str | None:
    if len(request.friends) > limits.PLAYER_FRIENDS_MAX:
        return f"a player names at most {limits.PLAYER_FRIENDS_MAX:,} friends"
    return own(request, caller, public)


def described(board: str, caller: Caller, public: Public) -> str | None:
    """A player needs a board's columns and periods to make sense of their own place."""
    return None if caller.scope is Scope.PLAYER else _not_public(board, public)


def _not_public(board: str, public: Public) -> str | None:
    return None if public.has(board) else "no public board has that name"


def _past_the_top(request: Any, skipped: int, public: Public) -> str | None:
    if skipped + (request.page_size or limits.PAGE_SIZE_DEFAULT) > public.top:
        return f"only the top {public.top:,} is public"
    return _not_public(request.ladder.board, public)


def public_page(request: Any, _: Caller, public: Public) -> str | None:
    # A page token is not signed, so one can be made up for any place in a ladder.
    if request.page_token:
        return f"page tokens need the service scope; from_rank moves within the public top {public.top:,}"
    return _past_the_top(request, max(request.from_rank - 1, 0), public)


def watchable(request: Any, caller: Caller, public: Public) -> str | None:
    return own_surroundings(request, caller, public) if request.player else _past_the_top(request, 0, public)


def shown_board(reply: GetBoardResponse) -> GetBoardResponse:
    shown = GetBoardResponse()
    _SHOWN.MergeMessage(reply.board, shown.board)
    return shown
