"""Every public method, with who may call it, how it is audited, and how much of a server it takes up."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from google.protobuf.descriptor import MethodDescriptor

from rankband_core.server.auth import rules
from rankband_core.server.auth.caller import Scope
from rankband_core.server.auth.rules import Rule, its_board, its_ladder


class Logged(NamedTuple):
    """How a method enters the log of admins' actions.

    An edit is refused if it cannot be logged. A task is too, but may take effect even if it fails as "not ready". A
    command and a stream run even if they cannot be logged, and sending a command again only follows it.
    """

    way: Literal["edit", "task", "command", "stream"]
    # The board and the period that a request is about, or None if it changes nothing.
    about: Callable[[Any], tuple[str, str] | None] = lambda _: ("", "")


class Policy(NamedTuple):
    access: Rule
    # A read changes nothing, and a change to a player is in that player's history.
    audit: Logged | Literal["read", "history"]
    # The request's fields that count towards the method's items in flight: lists, and the sizes of pages.
    lists: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    endless: bool = False  # a stream that takes no room among the calls, and that a stopping server does not wait for


_ADMIN = Rule(Scope.ADMIN)
_PAGE = ("page_size",)
_COMMAND = Policy(_ADMIN, Logged("command"))
_ADMIN_READ = Policy(_ADMIN, "read")
_SUPPORT = Rule(Scope.SUPPORT)
_SUPPORT_PAGE = Policy(Rule(Scope.SUPPORT, rules.its_board_if_named), "read", sizes=_PAGE)
_BOARD_REMEDY = Policy(Rule(Scope.SUPPORT, its_board), "history")
_LADDER_REMEDY = Policy(Rule(Scope.SUPPORT, its_ladder), "history")

_LEADERBOARD = {
    "ListEntries": Policy(Rule(Scope.PUBLIC, its_ladder, rules.public_page), "read", sizes=_PAGE),
    "WatchEntries": Policy(Rule(Scope.PUBLIC, its_ladder, rules.watchable), "read", endless=True),
    "ListPeriods": Policy(
        Rule(Scope.PUBLIC, its_board, lambda r, *rest: rules.described(r.board, *rest)), "read", sizes=_PAGE
    ),
    "GetRank": Policy(Rule(Scope.PLAYER, its_ladder, rules.own), "read"),
    "GetRanks": Policy(Rule(Scope.PLAYER, rules.queried, rules.own_queries), "read", ("queries",)),
    "ListAround": Policy(Rule(Scope.PLAYER, its_ladder, rules.own_surroundings), "read", sizes=("above", "below")),
    "ListFriends": Policy(Rule(Scope.PLAYER, its_ladder, rules.own_friends), "read", ("friends",)),
    "ListPlayerEntries": Policy(Rule(Scope.PLAYER, rules.its_board_if_named, rules.own), "read", sizes=_PAGE),
    "GetLeague": Policy(Rule(Scope.PLAYER, its_ladder, rules.own), "read"),
    # It asks every node, so it is not for the public.
    "GetTournament": Policy(Rule(Scope.PLAYER, its_ladder, rules.own_if_named), "read"),
    "ListTiers": Policy(
        Rule(Scope.PUBLIC, its_ladder, lambda r, *rest: rules.described(r.ladder.board, *rest)), "read"
    ),
    "ListSegments": Policy(Rule(Scope.SERVICE, its_ladder), "read", sizes=_PAGE),
    "GetRankForScore": Policy(Rule(Scope.SERVICE, its_ladder), "read"),
    "ScanEntries": Policy(Rule(Scope.SERVICE, its_ladder), "read"),
    "StreamStandings": Policy(Rule(Scope.SERVICE, its_ladder), "read"),
    "GetDisplayNames": Policy(Rule(Scope.SERVICE), "read", ("players",)),
    "SubmitScore": Policy(Rule(Scope.SERVER, lambda r: (r.submission.board,)), "history"),
    "SubmitScores": Policy(
        Rule(Scope.SERVER, lambda r: [item.board for item in r.submissions]), "history", ("submissions",)
    ),
    "JoinPeriod": Policy(Rule(Scope.SERVER, its_ladder), "history"),
    "DeleteScore": Policy(Rule(Scope.SERVER, its_ladder), "history"),
    "UpdateMetadata": Policy(Rule(Scope.SERVER, its_ladder), "history"),
    "SetDisplayNames": Policy(Rule(Scope.SERVER), "history", ("names",)),
}
_BOARDS = {
    "GetBoard": Policy(
        Rule(Scope.PUBLIC, lambda r: (r.name,), lambda r, *rest: rules.described(r.name, *rest), rules.shown_board),
        "read",
    ),
    # Its handler leaves out the boards that a token is not for.
    "ListBoards": Policy(Rule(Scope.SERVICE, lambda _: ()), "read", sizes=_PAGE),
    "BeginImport": Policy(Rule(Scope.SERVER, its_board), "history"),
    "ListImports": Policy(Rule(Scope.SERVER, its_board), "read"),
    "GrantAttempts": _LADDER_REMEDY,
    "CreateBoard": Policy(_ADMIN, Logged("edit", lambda r: (r.board.name, ""))),
    "CloneBoard": Policy(_ADMIN, Logged("command", lambda r: (r.board.name, ""))),
    "UpdateBoard": Policy(_ADMIN, Logged("edit", lambda r: (r.board.name, ""))),
    "DeleteBoard": Policy(_ADMIN, Logged("edit", lambda r: (r.name, ""))),
    "CloseSeason": Policy(_ADMIN, Logged("edit", lambda r: (r.board, r.season))),
}
_AUDIT = {
    "ListHistory": _SUPPORT_PAGE,
    "ListActions": Policy(_ADMIN, "read", sizes=_PAGE),
    "GetJournal": _ADMIN_READ,
    "ExportPlayer": Policy(_SUPPORT, "read"),
    "CorrectScore": _LADDER_REMEDY,
    "VoidEvent": _BOARD_REMEDY,
    "DisqualifyPlayer": Policy(_BOARD_REMEDY.access, Logged("task", lambda r: (r.board, r.period)), ("players",)),
    "ErasePlayer": Policy(_ADMIN, Logged("task"), ("players",)),
    "MergePlayers": Policy(_SUPPORT, "history"),
}
_MODERATION = {
    "ListHeldScores": _SUPPORT_PAGE,
    # Hiding is for all boards. A token that is limited to some may only ask about one player.
    "ListHiddenPlayers": Policy(Rule(Scope.SUPPORT, lambda r: () if r.player else None), "read", sizes=_PAGE),
    **dict.fromkeys(("HidePlayer", "UnhidePlayer"), Policy(_SUPPORT, "history", ("players",))),
    **dict.fromkeys(("ApproveScore", "RejectScore"), _BOARD_REMEDY),
}
_COORDINATOR = {
    **dict.fromkeys(("GetStatus", "ListBands"), _ADMIN_READ),
    **dict.fromkeys(("Drain", "Undrain", "ForgetNode", "ForgetTopic", "Pause", "Resume"), _COMMAND),
    **dict.fromkeys(("Split", "Unpin"), Policy(_ADMIN, Logged("command", lambda r: (r.ladder.board, "")))),
    "Rebalance": Policy(_ADMIN, Logged("command", lambda r: None if r.dry_run else (r.board, ""))),
    "Verify": Policy(_ADMIN, Logged("command", lambda r: ("", "") if r.repair else None)),
}
# Their handlers leave out the boards that a token is not for.
_EVENTS = {
    "ListEvents": Policy(Rule(Scope.SERVICE, lambda _: ()), "read"),
    "WatchEvents": Policy(Rule(Scope.SERVICE, lambda _: ()), "read", endless=True),
}
_SERVICES = {
    "rankband.v1.EventService": _EVENTS,
    "rankband.v1.LeaderboardService": _LEADERBOARD,
    "rankband.v1.AdminService": _BOARDS,
    "rankband.v1.AuditService": _AUDIT,
    "rankband.v1.ModerationService": _MODERATION,
    "rankband.v1.CoordinatorService": _COORDINATOR,
    "rankband.v1.BackupService": {"ReadBackup": Policy(_ADMIN, Logged("stream"))},
    "grpc.health.v1.Health": {"Check": _ADMIN_READ, "Watch": _ADMIN_READ._replace(endless=True)},
}


def policy_of(method: MethodDescriptor) -> Policy:
    """Raises for a public method that is not listed, so no server starts with one."""
    service = method.containing_service
    if service.file.package == "rankband.v1" or service.full_name in _SERVICES:
        return _SERVICES[service.full_name][method.name]
    return _ADMIN_READ  # Reflection and the calls between roles, which are admitted apart.
