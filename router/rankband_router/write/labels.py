"""The calls of LeaderboardService that change what is shown beside a score. Neither moves a key."""

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason
from rankband_core.model.writes import Action, WriteBatch
from rankband_router.backends.edits import accepted, edit
from rankband_router.backends.homes import Homes
from rankband_router.codec.fields import at_most, player_id, short_text
from rankband_router.write.fan_out import require_open


class Labels:
    def __init__(self, context: Context, targets: Targets, homes: Homes) -> None:
        self._context = context
        self._targets = targets
        self._homes = homes

    async def set_display_names(self, request: api.SetDisplayNamesRequest) -> api.SetDisplayNamesResponse:
        at_most(len(request.names), "names", limits.SUBMISSIONS_MAX)
        # A player's last name in the request stands: with one event id, a second write would pass for a retry.
        names = {
            player_id(item.player, f"names[{index}].player"): short_text(
                item.display_name, f"names[{index}].display_name", limits.DISPLAY_NAME_BYTES_MAX
            )
            for index, item in enumerate(request.names)
        }
        now_us = self._context.clock.now_us()
        writes = [edit(Action.RENAME, player, now_us, "", (), request.event_id, name) for player, name in names.items()]
        outcomes = await self._homes.write(WriteBatch.of(writes))
        try:
            for outcome in outcomes:
                accepted(outcome)
        except Failure as failure:
            if failure.reason in (Reason.NOT_READY, Reason.OVERLOADED) and len(outcomes) > 1:
                raise Failure(Reason.OUTCOME_UNKNOWN, f"some of the names may be set: {failure}") from None
            raise
        return api.SetDisplayNamesResponse()

    async def get_display_names(self, request: api.GetDisplayNamesRequest) -> api.GetDisplayNamesResponse:
        at_most(len(request.players), "players", limits.SUBMISSIONS_MAX)
        players = [player_id(player, "players") for player in request.players]
        return api.GetDisplayNamesResponse(display_names=await self._homes.names(players))

    async def update_metadata(self, request: api.UpdateMetadataRequest) -> api.UpdateMetadataResponse:
        target, now_us = await self._targets.find(request.ladder), self._context.clock.now_us()
        board, player = target.board, player_id(request.player)
        require_open(self._context.view, board, self._targets.period(board, target.message), now_us)
        text = short_text(request.metadata, "metadata", limits.METADATA_BYTES_MAX)
        await self._homes.edit(edit(Action.ANNOTATE, player, now_us, board.id, (target.name,), request.event_id, text))
        return api.UpdateMetadataResponse()
