"""A league board's periods are settled in order, since each one's results say where its players sit in the next."""

from rankband_core.model.names import period_parts
from rankband_core.shardmap.view import ShardMap


def awaits_earlier(view: ShardMap, period: str) -> bool:
    """Whether this is a league board's period, and an earlier one that has scores is not final."""
    board_id, name = period_parts(period)
    board = view.boards_by_id.get(board_id)
    if not (board and board.leagues and (own := board.calendar.named(name))):
        return False
    others = (other for other in view.ladders_of if other.startswith(board_id) and not view.dropped(other + "/"))
    periods = (board.calendar.named(period_parts(other)[1]) for other in others)
    return any(other and other.start_us < own.start_us for other in periods)
