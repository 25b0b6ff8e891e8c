"""POST /v1/boards/BOARD/scores: SubmitScores, with decimal scores."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any

import msgspec
from grpc import StatusCode
from msgspec import UNSET, Meta, Struct, UnsetType

from rankband.plain_results import results_fields
from rankband.scores import ScoreError, format_of, parse_score, parse_scores
from rankband.times import to_microseconds
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason, invalid
from rankband_router.codec.proto_json import read_bytes
from rankband_router.http import errors
from rankband_router.http.json_call import JsonCall
from rankband_router.http.routes import Call, find_board

PATH = "/v1/boards/{board}/scores"
# An event id has 128, and a player's later scores in a batch add "#N".
KEY_BYTES_MAX = 120

# A number is read as the text that it was sent as, and never as a float.
Decimal = Annotated[Any, Meta(extra_json_schema={"type": ["string", "number"], "examples": ["61.25", "1:07.075"]})]


class Score(Struct, forbid_unknown_fields=True, gc=False):
    """One score. The fields are those of rankband.v1.Submission."""

    player: str
    score: Decimal
    event_id: str = ""
    subscores: list[Decimal] | UnsetType = UNSET
    time: Annotated[datetime, Meta(tz=True)] | UnsetType = UNSET
    metadata: str | UnsetType = UNSET
    segments: list[str] | UnsetType = UNSET
    suspect: Annotated[str, Meta(min_length=1)] | UnsetType = UNSET
    device: str | UnsetType = UNSET
    address: str | UnsetType = UNSET
    signature: Annotated[str, Meta(description="In base64.")] | UnsetType = UNSET
    if_score: Decimal | UnsetType = UNSET
    if_absent: bool | UnsetType = UNSET


class OneScore(Score):
    with_rank: bool = False
    with_overtaken: bool = False


class Batch(Struct, forbid_unknown_fields=True):
    scores: list[Score]
    with_rank: bool = False
    with_overtaken: bool = False


class _Either(Struct):
    scores: msgspec.Raw = msgspec.Raw()


_is_batch = msgspec.json.Decoder(_Either).decode
_one = msgspec.json.Decoder(OneScore, float_hook=str).decode
_batch = msgspec.json.Decoder(Batch, float_hook=str).decode
_RARE = Score.__struct_fields__[3:]
_NONE_RARE = (UNSET,) * len(_RARE)


class ScoresCall(JsonCall):
    call: Call
    name: str

    async def prepare(self) -> None:
        self._board = await find_board(self.call, self.name)

    def to_protobuf(self, body: bytes) -> bytes:
        try:
            given = _batch(body) if _is_batch(body).scores else _one(body)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            problem, _, field = str(error).partition(" - at `$.")
            raise invalid(field.rstrip("`") or "request", problem[:200]) from None
        self._alone = isinstance(given, OneScore)
        scores: list[Score] = [given] if isinstance(given, OneScore) else given.scores
        if (key := self.headers.get(b"idempotency-key")) is not None:
            _name_events(scores, key)
        request = api.SubmitScoresRequest(with_rank=given.with_rank, with_overtaken=given.with_overtaken)
        self._players, self._refusals = _add(request, scores, self._board)
        if self._alone and self._refusals:
            raise self._refusals[0]
        return request.SerializeToString()

    def to_json(self, reply: bytes) -> tuple[int, bytes]:
        results = results_fields(self._players, api.SubmitScoresResponse.FromString(reply).results[:], self._board)
        for index, failure in self._refusals.items():
            results.insert(index, {"error": {"reason": failure.reason, "message": str(failure)}})
        if not self._alone:
            return 200, msgspec.json.encode({"results": results})
        error = results[0].get("error")
        return errors.status_of(Failure(Reason(error["reason"]), "")) if error else 200, msgspec.json.encode(results[0])

    def failed(self, code: StatusCode, failure: Failure) -> tuple[int, bytes]:
        return errors.status_of(failure), errors.body(failure.reason, str(failure))


def _name_events(scores: list[Score], header: bytes) -> None:
    """Gives the key to each score that has no event id. An id belongs to one player, so only repeats need numbers."""
    key = header.strip(b'"')
    if not (0 < len(key) <= KEY_BYTES_MAX and key.isascii()):
        raise invalid("Idempotency-Key", f"must be 1 to {KEY_BYTES_MAX} characters of ASCII")
    text, seen = key.decode(), Counter[str]()
    for score in scores:
        if not score.event_id:
            seen[score.player] = count = seen.get(score.player, 0) + 1
            score.event_id = text if count == 1 else f"{text}#{count}"


def _add(
    request: api.SubmitScoresRequest, scores: list[Score], board: pb.Board
) -> tuple[list[str], dict[int, Failure]]:
    """Returns the players of those that it added, and by their places the failures of the others."""
    add, name, column = request.submissions.add, board.name, board.columns[0]
    decimals, form = column.decimals, format_of(column)
    players, refusals = [], {}
    for index, one in enumerate(scores):
        try:
            rare = {} if msgspec.structs.astuple(one)[3:] == _NONE_RARE else _rare_fields(one, board)
            score = parse_score(str(one.score), decimals, form)
        except ValueError as error:
            refusals[index] = invalid("score" if isinstance(error, ScoreError) else "signature", str(error))
        else:
            add(board=name, player=one.player, score=score, event_id=one.event_id, **rare)
            players.append(one.player)
    return players, refusals


def _rare_fields(score: Score, board: pb.Board) -> dict[str, Any]:
    fields = {name: value for name in _RARE if (value := getattr(score, name)) is not UNSET}
    if "subscores" in fields:
        fields["subscores"] = parse_scores([str(one) for one in (score.score, *fields["subscores"])], board.columns)[1:]
    if "if_score" in fields:
        fields["if_score"] = parse_scores([str(fields["if_score"])], board.columns)[0]
    if "time" in fields:
        fields["time_us"] = to_microseconds(fields.pop("time"))
    if "signature" in fields:
        fields["signature"] = read_bytes(fields["signature"])
    return fields
