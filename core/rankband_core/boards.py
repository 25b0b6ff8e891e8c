"""A board's definition: checked once, then held in the form that the hot paths use."""

import re

from xxhash import xxh3_64_intdigest

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid
from rankband_core.formats import Action, BoardVersion
from rankband_core.keys import Layout, RandomLayout

# Boards and nodes.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "must be 1 to 64 letters, digits, '_', '.' or '-', starting with a letter or digit"
CHANGEABLE = ("description", "grace_s", "windows")
_GRACE_DEFAULT_S = 300
_ACTIONS = {pb.OPERATOR_BEST: Action.BEST, pb.OPERATOR_SET: Action.SET, pb.OPERATOR_ADD: Action.ADD}


class Board:
    def __init__(self, version: BoardVersion) -> None:
        self.id = version.id
        self.seed = version.seed
        self.definition = pb.Board.FromString(version.definition)
        self.name = self.definition.name
        self.action = _ACTIONS[self.definition.operator]
        self.shared_ties = self.definition.ties == pb.TIES_SHARED
        self.random_ties = self.definition.ties == pb.TIES_RANDOM
        # Good for scores and records. Keys need the ladder's own layout.
        self.columns = Layout([column.order == pb.ORDER_DESC for column in self.definition.columns])

    def layout(self, ladder: str) -> Layout:
        if self.random_ties:
            # Seeded for each ladder, or the same players would win every day's ties.
            return RandomLayout(self.columns.descending, xxh3_64_intdigest(ladder.encode(), self.seed))
        return self.columns


def completed(given: pb.Board) -> pb.Board:
    """A checked copy of a definition, with its defaults filled in."""
    board = pb.Board()
    board.CopyFrom(given)
    board.DiscardUnknownFields()
    if not NAME.fullmatch(board.name):
        raise invalid("board.name", NAME_RULE)
    if len(board.description.encode()) > limits.DESCRIPTION_BYTES_MAX:
        raise invalid("board.description", f"is longer than {limits.DESCRIPTION_BYTES_MAX} bytes")
    if board.operator not in pb.Operator.values():
        raise invalid("board.operator", "is not a known operator")
    if board.ties not in pb.Ties.values():
        raise invalid("board.ties", "is not a known tie rule")
    board.operator = board.operator or pb.OPERATOR_BEST
    board.ties = board.ties or pb.TIES_FIRST
    _complete_columns(board)
    _complete_windows(board)
    return board


def _complete_columns(board: pb.Board) -> None:
    if not board.columns:
        board.columns.add()
    if len(board.columns) > limits.COLUMNS_MAX:
        raise invalid("board.columns", f"a board has at most {limits.COLUMNS_MAX}")
    for column in board.columns:
        if column.order not in pb.Order.values():
            raise invalid("board.columns.order", "is not a known order")
        if column.decimals > limits.DECIMALS_MAX:
            raise invalid("board.columns.decimals", f"must be 0 to {limits.DECIMALS_MAX}")
        column.order = column.order or pb.ORDER_DESC


def _complete_windows(board: pb.Board) -> None:
    board.windows[:] = list(dict.fromkeys(board.windows)) or [pb.WINDOW_ALL]
    if list(board.windows) != [pb.WINDOW_ALL]:
        raise invalid("board.windows", "only the all-time window is supported")
    board.timezone = board.timezone or "UTC"
    if not board.HasField("grace_s"):
        board.grace_s = _GRACE_DEFAULT_S
