"""What a router tells a home about a submission that may be held. The home, which knows the player, judges it."""

import asyncio
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from itertools import starmap

from xxhash import xxh3_64_digest

from rankband.signing import signed_bytes
from rankband.v1 import leaderboard_pb2 as api
from rankband_core import limits
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure, Reason
from rankband_core.model.boards import Board
from rankband_core.model.writes import Evidence
from rankband_core.shardmap.view import ShardMap
from rankband_router.codec.fields import short_text

# The sources that `rankband import` names.
IMPORTS = "import/"
_CHECKS_A_TURN = 64
_Claim = tuple[tuple[bytes, ...], bytes, bytes]  # a board's keys, a signature, and what it signs
# Those of the batch that this task is packing.
_VERDICTS: ContextVar[dict[_Claim, bool] | None] = ContextVar("verdicts", default=None)


def needs_signatures(view: ShardMap, boards: Iterable[str]) -> bool:
    return any((board := view.boards.get(name)) and board.rules.verify_keys for name in boards)


class Signatures:
    """Checks signatures ahead of `gather`, in a thread, since a check lets go of the GIL and takes 0.1 ms."""

    def __init__(self, view: ShardMap, targets: Targets) -> None:
        self._view = view
        self._targets = targets
        # However many calls have signatures, they take turns on one core.
        self._turn = asyncio.Lock()
        self._calls = 0

    async def verify(self, items: Sequence[object], calls: int = 0) -> None:
        """The items came in so many calls, a backlog of which must not take all the room that the router has."""
        if calls and self._calls >= limits.SIGNATURES_WAITING_MAX:
            raise Failure(Reason.OVERLOADED, "too many signed scores are waiting to be checked; try again")
        self._calls += calls
        try:
            await self._verify([item for item in items if isinstance(item, api.Submission) and item.signature])
        finally:
            self._calls -= calls

    async def _verify(self, signed: list[api.Submission]) -> None:
        verdicts: dict[_Claim, bool] = {}
        _VERDICTS.set(verdicts)
        await self._targets.learn_of({item.board for item in signed})
        for start in range(0, len(signed), _CHECKS_A_TURN):
            async with self._turn:
                claims = [
                    (board.rules.verify_keys, item.signature, signed_bytes(item))
                    for item in signed[start : start + _CHECKS_A_TURN]
                    if (board := self._view.boards.get(item.board)) and board.rules.verify_keys
                ]
                verdicts.update(zip(claims, await asyncio.to_thread(list, starmap(_verifies, claims)), strict=True))


def gather(board: Board, item: api.Submission, now_us: int, sent_us: int | None, redirected: bool) -> Evidence:
    """`sent_us` is None for a bulk load. A request that is `redirected` chose a ladder or an operator of its own."""
    rules = board.rules
    evidence = Evidence(now_us, sent_us, short_text(item.suspect, "suspect", limits.REASON_BYTES_MAX).decode())
    if rules.max_hourly_devices:
        evidence.device = _hashed(board, item.player, item.device, "device")
    if rules.max_hourly_addresses:
        evidence.address = _hashed(board, item.player, item.address, "address")
    # Refused, not held: a forgery would use up the event id and the quarantine of the player whom it names.
    if rules.verify_keys and (fault := _signature_fault(rules.verify_keys, item, redirected)):
        raise Failure(Reason.BAD_SIGNATURE, f"signature: {board.name} takes only signed scores, and {fault}")
    return evidence


def _hashed(board: Board, player: str, text: str, field: str) -> bytes:
    data = short_text(text, field, limits.DEVICE_BYTES_MAX)
    return data and xxh3_64_digest(player.encode() + data, board.seed)


def _signature_fault(keys: tuple[bytes, ...], item: api.Submission, redirected: bool) -> str:
    if not item.signature:
        return "this has no signature"
    if redirected:
        return "no signature covers a request's `only` or `replace`"
    if not (item.event_id and item.HasField("time_us")):
        return "a signed score needs an event id and a time"
    claim, verdicts = (keys, item.signature, signed_bytes(item)), _VERDICTS.get() or {}
    fits = verdicts[claim] if claim in verdicts else _verifies(*claim)
    return "" if fits else "this signature fits none of its keys"


def _verifies(keys: tuple[bytes, ...], signature: bytes, data: bytes) -> bool:
    # It takes 6 MB, and most routers never need it.
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    for key in keys:
        try:
            Ed25519PublicKey.from_public_bytes(key).verify(signature, data)
        except InvalidSignature:
            continue
        return True
    return False
