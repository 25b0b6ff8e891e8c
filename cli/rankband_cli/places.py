"""Shows places in a ladder: as JSON fields, and as the sentences and tables made from those."""

from typing import TYPE_CHECKING, Any

from rankband_cli.output import counted, print_json, print_line, print_table
from rankband_cli.times import format_time

if TYPE_CHECKING:
    from rankband import Board, Entry, Ladder, Page, Standing, SubmitResult

Fields = dict[str, Any]

NOT_EXACT = "NOT EXACT: part of the ladder is loading or out of reach, so ranks may be off. See `rankband status`."


def score_fields(place: "Entry | Standing | SubmitResult", board: "Board") -> Fields:
    from rankband.scores import format_scores

    score, *subscores = format_scores((place.score, *place.subscores), board.columns)
    return {"score": score, "subscores": subscores} if subscores else {"score": score}


def entry_fields(entry: "Entry", board: "Board") -> Fields:
    fields = {"player": entry.player, **score_fields(entry, board), "rank": entry.rank}
    if entry.friend_rank:
        fields["friend_rank"] = entry.friend_rank
    if entry.HasField("time_us"):
        fields["time"] = format_time(entry.time_us, board.timezone)
    if entry.metadata:
        fields["metadata"] = entry.metadata
    return fields


def ladder_fields(ladder: "Ladder") -> Fields:
    period = "" if ladder.period == "all" else ladder.period
    return {name: text for name, text in (("period", period), ("segment", ladder.segment)) if text}


def ladder_title(board: str, *parts: str | None) -> str:
    """Say "laps" or "laps (2025-W01, region:eu)"."""
    chosen = ", ".join(part for part in parts if part)
    return f"{board} ({chosen})" if chosen else board


def score_text(fields: Fields) -> str:
    return " / ".join([fields["score"], *fields.get("subscores", ())])


def place_text(fields: Fields) -> str:
    """Say "#640 of 21,000 (top 3.1%)"."""
    percent = fields["top_percent"]
    # Two significant digits for the few at the top, who would otherwise all be in the "top 0.0%".
    share = f"{percent:.0f}" if percent >= 10 else f"{float(f'{percent:.2g}'):.10f}".rstrip("0").rstrip(".")
    return f"{'' if fields['exact'] else 'about '}#{fields['rank']:,} of {fields['total']:,} (top {share}%)"


def print_page(page: "Page", board: "Board", as_json: bool, player: str | None = None) -> None:
    """`player` is pointed out in the table."""
    entries = [entry_fields(entry, board) for entry in page.entries]
    if as_json:
        tokens = {"next": page.next_page_token or None, "previous": page.previous_page_token or None}
        print_json(
            {"entries": entries, "total": page.total, **tokens, "exact": page.exact, **ladder_fields(page.ladder)}
        )
        return
    if entries:
        rows = [_row(entry, page.exact, player) for entry in entries]
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        numbers = set(headers) - {"", "PLAYER", "TIME", "METADATA"}
        print_table(headers, [[row[header] for header in headers] for row in rows], right=numbers)
    title = ladder_title(board.name, *ladder_fields(page.ladder).values())
    print_line(
        f"{counted(page.total, 'player')} in {title}{', none of them here' if page.total and not entries else ''}."
    )
    if not page.exact:
        print_line(NOT_EXACT)


def _row(entry: Fields, exact: bool, player: str | None) -> dict[str, str]:
    return {
        "": ">" if entry["player"] == player else "",
        "FRIEND RANK": str(entry.get("friend_rank", "")),
        "RANK": f"{'' if exact else '~'}{entry['rank']}",
        "PLAYER": entry["player"],
        "SCORE": entry["score"],
        **{f"SCORE {number}": text for number, text in enumerate(entry.get("subscores", ()), 2)},
        "TIME": entry.get("time", ""),
        "METADATA": entry.get("metadata", ""),
    }
