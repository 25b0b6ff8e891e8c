"""How ladders, periods and other tables are named inside the service.

period    BOARD_ID/PERIOD              the all-time period is empty
ladder    BOARD_ID/PERIOD/SEGMENT      the global segment is empty; only a segment may hold a slash
table     BOARD_ID:WHAT                goes with its board; with no board id it is the player's own
"""

import re

# Boards, seasons and nodes.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "must be 1 to 64 letters, digits, '_', '.' or '-', starting with a letter or digit"

BOARD_ID_LENGTH = 12

# The pointer to each player's latest change.
HEADS = ":heads"
# Each player's display name.
DISPLAY_NAMES = ":names"


def ladder_name(board_id: str, period: str = "", segment: str = "") -> str:
    return f"{board_id}/{period}/{segment}"


def period_name(board_id: str, period: str) -> str:
    return f"{board_id}/{period}"


def period_parts(name: str) -> tuple[str, str]:
    return name[:BOARD_ID_LENGTH], name[BOARD_ID_LENGTH + 1 :]


def membership_table(board_id: str, dimension: str) -> str:
    """Which segment of an exclusive dimension each player is in."""
    return f"{board_id}:in:{dimension}"


def partition_source(topic_id: str, partition: int) -> str:
    """A partition as an ordered source. It belongs to no board, as its records may name one that does not exist."""
    return f":{topic_id}:{partition}"


def is_partition(source: str) -> bool:
    return source[0] == ":"


def is_ladder(table: str) -> bool:
    return table[BOARD_ID_LENGTH : BOARD_ID_LENGTH + 1] == "/"


def board_of(name: str) -> str:
    """The board id in any of these names, or "" for a player's own table."""
    return "" if name[0] == ":" else name[:BOARD_ID_LENGTH]


def period_of(ladder: str) -> str:
    return ladder[: ladder.index("/", BOARD_ID_LENGTH + 1)]


def ladder_parts(ladder: str) -> tuple[str, str, str]:
    board_id, period, segment = ladder.split("/", 2)
    return board_id, period, segment


def pointer(journal: str, position: int) -> bytes:
    """Names a journal entry in 13 bytes. A journal has its life's id, which is 16 hexadecimal digits."""
    return bytes.fromhex(journal) + position.to_bytes(5)
