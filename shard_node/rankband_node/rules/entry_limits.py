"""A board's limits on entry: who may score in a period, and how often. Pure functions."""

from collections.abc import Iterator

from rankband_core.errors import Reason
from rankband_core.model.boards import Board
from rankband_core.model.entrants import Entrant, EntryLimits
from rankband_core.model.names import entrant_table, period_of
from rankband_core.model.writes import NO_TERMS, Action, Effect, Write
from rankband_core.peers.messages import Declined
from rankband_node.rules.memberships import Value
from rankband_node.rules.operators import SCORING_ACTIONS

FULL = Declined(Reason.TOURNAMENT_FULL, "player: the period has all the entrants that it takes")
NO_PLACE_YET = Declined(Reason.NOT_READY, "player: has no place in the period yet; try again")
_NOT_JOINED = Declined(Reason.NOT_JOINED, "player: must join this period before they submit a score")
_NO_ATTEMPTS = Declined(Reason.NO_ATTEMPTS_LEFT, "player: has used all of their attempts in this period")


def table_of(write: Write) -> str:
    """That of the entrants of a write's period. Such a board has one window, so all its ladders have that period."""
    return entrant_table(period_of(write.ladders[0]))


def enter(entry: EntryLimits, write: Write, value: Value) -> Effect | Declined:
    """What a score, a join or a grant does to its player's part in the period."""
    before, terms = value(table := table_of(write)), write.terms or NO_TERMS
    entrant = Entrant.unpack(before)
    if not entrant.joined:
        if entry.join_required and write.action is not Action.JOIN:
            return _NOT_JOINED
        if entry.max_entrants and not terms.admitted:
            return NO_PLACE_YET if terms.admitted is None else FULL
    if (uses := _uses_attempt(write)) and entrant.attempts_left(entry) == 0:
        return _NO_ATTEMPTS
    return table, before, Entrant(True, entrant.used + uses, entrant.granted + terms.attempts).pack()


def given_back(board: Board, event: Write, value: Value) -> Iterator[Effect]:
    """What the void of an event does to its player's attempts."""
    if board.entry and event.ladders and _uses_attempt(event):
        entrant = Entrant.unpack(before := value(table := table_of(event)))
        if entrant.used:
            yield table, before, entrant._replace(used=entrant.used - 1).pack()


def _uses_attempt(write: Write) -> bool:
    return write.action in SCORING_ACTIONS and not (write.terms and write.terms.free)
