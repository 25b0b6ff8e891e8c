"""Calls on what is shown beside a score: display names and metadata."""

from collections.abc import Iterable, Mapping
from typing import Unpack

from rankband.caller import Caller
from rankband.messages import Choice, ladder, listed, new_event_id
from rankband.v1 import leaderboard_pb2 as pb

# A request of this many of the longest names stays under the 4 MiB that gRPC proxies accept by default.
_NAMES_MAX = 10_000


class LabelCalls(Caller):
    async def set_name(self, player: str, name: str | None, *, timeout_s: float | None = None) -> None:
        """Set the name that a player is shown by on every board. None or "" clears it."""
        await self.set_names({player: name}, timeout_s=timeout_s)

    async def set_names(self, names: Mapping[str, str | None], *, timeout_s: float | None = None) -> None:
        """Set or clear any number of display names, by player. If it fails, some may be set: send them all again."""
        items = [pb.DisplayName(player=player, display_name=name or "") for player, name in names.items()]
        for start in range(0, len(items), _NAMES_MAX):
            request = pb.SetDisplayNamesRequest(names=items[start : start + _NAMES_MAX], event_id=new_event_id())
            await self.call(request, pb.SetDisplayNamesResponse, timeout_s=timeout_s)

    async def names(self, players: Iterable[str], *, timeout_s: float | None = None) -> dict[str, str]:
        """Return the display names of those players who have one."""
        ids = list(listed(players))
        names: list[str] = []
        for start in range(0, len(ids), _NAMES_MAX):
            request = pb.GetDisplayNamesRequest(players=ids[start : start + _NAMES_MAX])
            names += (await self.call(request, pb.GetDisplayNamesResponse, timeout_s=timeout_s)).display_names
        return {player: name for player, name in zip(ids, names, strict=True) if name}

    async def update_metadata(
        self, board: str, player: str, metadata: str, *, timeout_s: float | None = None, **choice: Unpack[Choice]
    ) -> None:
        """Replace the metadata of a player's entry in one open ladder. Fails with PLAYER_NOT_RANKED without one."""
        request = pb.UpdateMetadataRequest(
            ladder=ladder(board, **choice), player=player, metadata=metadata, event_id=new_event_id()
        )
        await self.call(request, pb.UpdateMetadataResponse, timeout_s=timeout_s)
