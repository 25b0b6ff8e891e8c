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
POINTER_BYTES = 13

# The pointer to each player's latest change.
HEADS = ":heads"
# Each player's display name.
DISPLAY_NAMES = ":names"
# The players whose erasure is not finished.
ERASING = ":erasing"
# By player: their records in closed ladders, until a revision has them.
UNPUBLISHED = ":unpublished"
# The merges that each player took part in, and what is on its way from a player to another: see `peers.joining`.
MERGES, MERGING = ":merges", ":merging"
# The players who are hidden.
HIDDEN = ":hidden"
_HIDDEN_RECORDS, _PACES, _ENTRANTS, _PLACES, _LEAGUES = ":hidden:", ":pace:", ":entrant:", ":place:", ":league"
HOUR_US = 3_600 * 10**6


def ladder_name(board_id: str, period: str = "", segment: str = "") -> str:
    return f"{board_id}/{period}/{segment}"


def period_name(board_id: str, period: str) -> str:
    return f"{board_id}/{period}"


def period_parts(name: str) -> tuple[str, str]:
    return name[:BOARD_ID_LENGTH], name[BOARD_ID_LENGTH + 1 :]


def membership_table(board_id: str, dimension: str) -> str:
    """Which segment of an exclusive dimension each player is in."""
    return f"{board_id}:in:{dimension}"


def held_table(board_id: str) -> str:
    """The board's quarantine."""
    return f"{board_id}:held"


def signed_table(board_id: str) -> str:
    """The time of each player's latest signed event."""
    return f"{board_id}:signed"


def pace_table(board_id: str, hour: int) -> str:
    """The counters of the hourly rules, for the players who last submitted in this hour since 1970."""
    return f"{board_id}{_PACES}{hour}"


def pace_hour(table: str) -> int | None:
    return int(table.rpartition(":")[2]) if table.startswith(_PACES, BOARD_ID_LENGTH) else None


def entrant_table(period: str) -> str:
    """Who has entered a period, and their attempts."""
    return period.replace("/", _ENTRANTS, 1)


def place_table(period: str) -> str:
    """The places that are taken in a period with a cap on entrants. One slot has them all."""
    return period.replace("/", _PLACES, 1)


def entered_period(table: str) -> str:
    """The period that a table of entrants or places is for, or "" for any other table."""
    found = (kind for kind in (_ENTRANTS, _PLACES) if table.startswith(kind, BOARD_ID_LENGTH))
    return table.replace(kind, "/", 1) if (kind := next(found, "")) else ""


def league_table(board_id: str) -> str:
    """The league of each player who has ever moved."""
    return board_id + _LEAGUES


def is_uniform(table: str) -> bool:
    """Whether most of a table's values have one width, and most players may have one."""
    return is_ladder(table) or table.startswith((_ENTRANTS, _LEAGUES), BOARD_ID_LENGTH)


def hidden_table(ladder: str) -> str:
    """The records that hidden players would have in a ladder."""
    return ladder[:BOARD_ID_LENGTH] + _HIDDEN_RECORDS + ladder[BOARD_ID_LENGTH + 1 :]


def shown_ladder(table: str) -> str:
    """The ladder that a table of hidden records is for, or "" for any other table."""
    return table.replace(_HIDDEN_RECORDS, "/", 1) if table.startswith(_HIDDEN_RECORDS, BOARD_ID_LENGTH) else ""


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
    """Names a journal entry. A journal has its incarnation's id, which is 16 hexadecimal digits."""
    return bytes.fromhex(journal) + position.to_bytes(5)


def pointer_parts(pointer: bytes) -> tuple[str, int]:
    return pointer[:8].hex(), int.from_bytes(pointer[8:])
