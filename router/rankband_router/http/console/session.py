"""Tells the page who its token is and what that token may do, so that it offers nothing that would be refused."""

from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass

from rankband_core.errors import Failure
from rankband_core.server.auth import rules
from rankband_core.server.auth.caller import LOCAL, Caller, current_caller
from rankband_core.server.method_table import policy_of
from rankband_router.http import queries
from rankband_router.http.console.files import PATH
from rankband_router.http.routes import Body, Call, Route, body_of

# Each part of the page, with a method that it needs.
_ABILITIES = {
    "ladders": "AdminService.ListBoards",
    "support": "AuditService.VoidEvent",
    "hide": "ModerationService.HidePlayer",
    "cluster": "CoordinatorService.GetStatus",
}
_NOTHING_PUBLIC = rules.Public(lambda _: False, 0)


def route(on_api_port: bool) -> Route:
    async def get_session(call: Call, _: None, query: queries.Query) -> Body:
        caller = current_caller()
        return body_of(
            {
                "auth": caller is not LOCAL,
                "on_api_port": on_api_port,
                "subject": caller.subject,
                "scope": caller.scope.word,
                "boards": None if caller.boards is None else sorted(caller.boards),
                "may": [ability for ability, method in _ABILITIES.items() if _may_call(caller, method)],
            }
        )

    return Route(PATH + "session", get_session, queries.Query, dict, False)


def _may_call(caller: Caller, name: str) -> bool:
    """On one of the caller's own boards, if the method takes a board."""
    method = descriptor_pool.Default().FindMethodByName(f"rankband.v1.{name}")
    fields = {"board": min(caller.boards)} if caller.boards and "board" in method.input_type.fields_by_name else {}
    try:
        rules.check(policy_of(method).access, GetMessageClass(method.input_type)(**fields), caller, _NOTHING_PUBLIC)
    except Failure:
        return False
    return True
