"""Adds a board to the cluster."""

from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.cluster.catalog import edit_board
from rankband_core.cluster.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.model.formats import BoardVersion, Origin
from rankband_core.model.names import BOARD_ID_LENGTH


async def add_board(context: Context, board: pb.Board, origin: Origin | None = None) -> None:
    board_id, seed = context.new_id(BOARD_ID_LENGTH), context.clock.random_bits(62)

    def create(current: BoardVersion | None) -> BoardVersion:
        if current:
            raise Failure(Reason.BOARD_EXISTS, f"board.name: {board.name} exists already")
        if len(context.view.boards) >= limits.BOARDS_MAX:
            raise Failure(Reason.LIMIT_REACHED, f"board: a cluster holds at most {limits.BOARDS_MAX:,}")
        return BoardVersion(board_id, 1, seed, board.SerializeToString(), origin=origin)

    await edit_board(context, board.name, create)
