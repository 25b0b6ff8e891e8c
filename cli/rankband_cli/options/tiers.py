"""Prize tiers, as in `--tiers 500,1%,10%`."""

from typing import TYPE_CHECKING

from rankband_cli.failures import CommandError

if TYPE_CHECKING:
    from rankband import Board
    from rankband.tiers import Tiers


def chosen_tiers(text: str | None, board: "Board") -> "Tiers":
    """Those listed, each named as it is written; or else the board's own."""
    from rankband.tiers import Tiers, tier
    from rankband.v1.types_pb2 import ORDER_DESC

    labels = [] if text is None else ["".join(part.split()) for part in text.split(",")]
    tiers = [tier(label, label, board.columns[0]) for label in labels]
    if board.leagues and any(one.top_percent for one in tiers):
        raise CommandError("ranks are within a group on a board with leagues, so --tiers takes no shares.")
    return Tiers(tiers or board.tiers, board.columns[0].order == ORDER_DESC)
