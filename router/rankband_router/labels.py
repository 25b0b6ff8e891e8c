"""The calls of LeaderboardService that change what is shown beside a score. Neither moves a key."""

from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.auth.caller import current_caller
from rankband_core.calls import Declined, Outcome
from rankband_core.context import Context
from rankband_core.errors import Failure, Reason
from rankband_core.formats import Action, Write
from rankband_core.keys import pack_time
from rankband_core.targets import Targets
from rankband_router.feeds import span_of
from rankband_router.fields import at_most, player_id, short_text
from rankband_router.homes import Homes
from rankband_router.patience import home_not_ready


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
        event_id, time = _event_id(request.event_id), pack_time(self._context.clock.now_us())
        caller = current_caller().subject
        writes = [
            Write(Action.RENAME, player, "", (), b"", time, True, event_id, name, caller=caller)
            for player, name in names.items()
        ]
        outcomes = await self._homes.write(writes) if writes else []
        try:
            for outcome in outcomes:
                _check(outcome)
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
        board = target.board
        if missed := span_of(board, [self._targets.period(board, target.message)], now_us, self._context.view).missed:
            raise Failure(Reason.PERIOD_CLOSED, f"ladder.period: {missed[0]} has closed, so its entries are final")
        write = Write(
            action=Action.ANNOTATE,
            player=player_id(request.player),
            board=board.id,
            ladders=(target.name,),
            score=b"",
            time=pack_time(now_us),
            stamped=True,
            event_id=_event_id(request.event_id),
            metadata=short_text(request.metadata, "metadata", limits.METADATA_BYTES_MAX),
            caller=current_caller().subject,
        )
        [outcome] = await self._homes.write([write])
        _check(outcome)
        return api.UpdateMetadataResponse()


def _event_id(text: str) -> bytes:
    # No text holds this byte, so an edit with a submission's id is not taken for its retry.
    return b"\xfe" + short_text(text, "event_id", limits.EVENT_ID_BYTES_MAX) if text else b""


def _check(outcome: Outcome) -> None:
    if outcome is None:
        raise home_not_ready()
    if isinstance(outcome, Declined):
        raise Failure(outcome.reason, outcome.message)
