"""A league board's periods are settled in order, since each one's results say where its players sit in the next."""

from functools import lru_cache

from rankband_core.model.names import period_parts
from rankband_core.shardmap.view import ShardMap


def awaits_earlier(view: ShardMap, period: str) -> bool:
    """Whether this is a league board's period, and an earlier one that has scores is not final."""
    board_id, name = period_parts(period)
    board = view.boards_by_id.get(board_id)
    if not (board and board.leagues and (own := board.calendar.named(name))):
        return False
    return _first_starts_us(view, view.revision).get(board_id, own.start_us) < own.start_us


@lru_cache(maxsize=1)
def _first_starts_us(view: ShardMap, revision: int) -> dict[str, int]:
    """By league board: when its earliest period starts that has scores and is not final."""
    starts_us: dict[str, int] = {}
    for period in view.ladders_of:
        board_id, name = period_parts(period)
        board = view.boards_by_id.get(board_id)
        if board and board.leagues and not view.dropped(period + "/") and (found := board.calendar.named(name)):
            starts_us[board_id] = min(found.start_us, starts_us.get(board_id, found.start_us))
    return starts_us
