"""What became of submissions, as plain data: what `submit --json` prints and an HTTP write returns."""

from collections.abc import Iterable

from rankband.plain import Fields, _add_scores, _decimals, _is_timed, estimate_fields, label_fields, ladder_fields
from rankband.times import format_time
from rankband.v1.leaderboard_pb2 import Standing, SubmitResult
from rankband.v1.types_pb2 import Board, Error


def results_fields(players: Iterable[str], results: Iterable[SubmitResult], board: Board) -> list[Fields]:
    """A result has the fields of its first ladder, and `ladders` if it fed several."""
    decimals, timed, listed = _decimals(board), _is_timed(board), []
    for player, result in zip(players, results, strict=True):
        # One call gives the few fields that are set, in the time that it takes to ask for two.
        given = {field.name: value for field, value in result.ListFields()}
        if "error" in given:
            listed.append(error_fields(given["error"]))
            continue
        fields: Fields = {"player": player, "score": None, "rank": None, "total": None, "exact": False}
        if "standings" in given:
            ladders = [standing_fields(standing, board) for standing in given["standings"]]
            fields |= ladders[0] | ({"ladders": ladders} if len(ladders) > 1 else {})
        elif "score" in given:
            _add_scores(fields, result, decimals, timed)
        fields["changed"], fields["duplicate"] = "changed" in given, "duplicate" in given
        if "held" in given:
            fields["held"] = {"id": result.held.id, "rule": result.held.rule, "reason": result.held.reason}
        if "hidden" in given:
            fields["hidden"] = True
        if "attempts_left" in given:
            fields["attempts_left"] = result.attempts_left
        if "overtaken" in given:
            fields["overtaken"] = list(result.overtaken)
        if "missed_periods" in given:
            fields["missed_periods"] = list(result.missed_periods)
        listed.append(fields)
    return listed


def error_fields(error: Error) -> Fields:
    return {"error": {"reason": error.reason, "message": error.message}}


def standing_fields(standing: Standing, board: Board) -> Fields:
    ranked = standing.HasField("rank")
    fields = _add_scores({}, standing, _decimals(board), _is_timed(board)) | {
        "rank": standing.rank if ranked else None,
        "total": standing.total if ranked else None,
        "exact": standing.exact,
    }
    if ranked:
        fields["top_percent"] = standing.top_percent
    if standing.HasField("previous_rank"):
        fields["previous_rank"] = standing.previous_rank
    if standing.HasField("period_end_us"):
        fields["period_end"] = format_time(standing.period_end_us, board.timezone)
    if board.leagues and not standing.group:
        fields["waiting"] = True
    return fields | estimate_fields(standing) | label_fields(standing) | ladder_fields(standing.ladder)
