"""Who is calling. The entry point sets it, and any handler reads it with `current_caller()`.

Read it in the handler itself: a task that several calls share has the caller who happened to start it.
"""

import math
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple


class Scope(IntEnum):
    """Each may do all that the ones before it may, except that a server may not do support's work."""

    PUBLIC = 0  # no token
    PLAYER = 1
    SERVICE = 2
    SUPPORT = 3
    SERVER = 4
    ADMIN = 5

    @property
    def word(self) -> str:
        return self.name.lower()


# The least that is not for players. Every call compares with it, and reading a member from an enum class is slow.
SERVICE_SCOPE = Scope.SERVICE


class Caller(NamedTuple):
    subject: str  # for a player, their id
    scope: Scope
    boards: frozenset[str] | None = None  # None for all
    expires_s: float = math.inf  # since 1970

    def may_use(self, board: str) -> bool:
        return self.boards is None or board in self.boards


# Whoever calls while auth is off.
LOCAL = Caller("local", Scope.ADMIN)
ANONYMOUS = Caller("", Scope.PUBLIC)

CALLER = ContextVar("caller", default=LOCAL)
current_caller = CALLER.get
