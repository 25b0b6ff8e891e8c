"""Shows places in a ladder: as JSON fields, and as the sentences and tables made from those."""

from typing import TYPE_CHECKING, Any

from rankband_cli.output.text import counted, print_json, print_line, print_table

if TYPE_CHECKING:
    from rankband import Board, Entry, Ladder, Page, Standing, Submission, SubmitResult

Fields = dict[str, Any]

_LABELS = ("tier", "league", "group", "move")
NOT_EXACT = "NOT EXACT: part of the ladder is loading or out of reach, so ranks may be off. See `rankband status`."


# These import late, as the client takes longer to load than `--help` does to run.
def score_fields(place: "Entry | Standing | Submission | SubmitResult", board: "Board") -> Fields:
    from rankband import plain

    return plain.score_fields(place, board)


def entry_fields(entry: "Entry", board: "Board") -> Fields:
    from rankband import plain

    return plain.entry_fields(entry, board)


def ladder_fields(ladder: "Ladder") -> Fields:
    from rankband import plain

    return plain.ladder_fields(ladder)


def ladder_title(board: str, *parts: str | None) -> str:
    """Say "laps" or "laps (2025-W01, region:eu)"."""
    chosen = ", ".join(part for part in parts if part)
    return f"{board} ({chosen})" if chosen else board


def score_text(fields: Fields) -> str:
    return " / ".join([fields.get("score_text") or fields["score"], *fields.get("subscores", ())])


def place_text(fields: Fields) -> str:
    """Say "#640 of 21,000 (top 3.1%)"."""
    percent = fields["top_percent"]
    # Two significant digits for the few at the top, who would otherwise all be in the "top 0.0%".
    share = f"{percent:.0f}" if percent >= 10 else f"{float(f'{percent:.2g}'):.10f}".rstrip("0").rstrip(".")
    about = (
        f"their {fields['league']} group"
        if "league" in fields
        else ", ".join(filter(None, [f"top {share}%", fields.get("tier")]))
    )
    return f"{'' if fields['exact'] else 'about '}#{fields['rank']:,} of {fields['total']:,} ({about})"


def estimate_text(fields: Fields) -> str:
    return f"NOT EXACT: an estimate, between #{fields['rank_min']:,} and #{fields['rank_max']:,}."


def print_page(page: "Page", board: "Board", as_json: bool, player: str | None = None) -> None:
    """`player` is pointed out in the table."""
    from rankband.plain import league_fields, page_fields

    is_league = page.league or page.waiting
    fields = (league_fields if is_league else page_fields)(page, board)
    if as_json:
        print_json(fields)
        return
    if entries := fields["entries"]:
        rows = [_row(entry, page.exact, player) for entry in entries]
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        numbers = set(headers) - {"", "PLAYER", "NAME", "TIME", "METADATA", *map(str.upper, _LABELS)}
        print_table(headers, [[row[header] for header in headers] for row in rows], right=numbers)
    title = ladder_title(board.name, *ladder_fields(page.ladder).values())
    if page.waiting:
        print_line(f"{player} has a score in {title}, and gets a group once the last period is final.")
    elif page.group:
        print_line(f"{counted(page.total, 'player')} in the {page.league} group {page.group} of {title}.")
    elif page.league:
        print_line(f"{player} is in {page.league}, and gets a group with their first score in {title}.")
    else:
        elsewhere = ", none of them here" if page.total and not entries else ""
        print_line(f"{counted(page.total, 'player')} in {title}{elsewhere}.")
    if page.HasField("age_s"):
        print_line(f"NOT EXACT: below the live top, ranks are estimated from the order of {page.age_s:,.0f} s ago.")
    elif not page.exact:
        print_line(NOT_EXACT)


def _row(entry: Fields, exact: bool, player: str | None) -> dict[str, str]:
    return {
        "": ">" if entry["player"] == player else "",
        "FRIEND RANK": str(entry.get("friend_rank", "")),
        "RANK": f"{'' if exact else '~'}{entry['rank']}",
        "PLAYER": entry["player"],
        "NAME": entry.get("name", ""),
        "SCORE": entry.get("score_text", entry["score"]),
        **{f"SCORE {number}": text for number, text in enumerate(entry.get("subscores", ()), 2)},
        **{label.upper(): entry.get(label, "") for label in _LABELS},
        "TIME": entry.get("time", ""),
        "METADATA": entry.get("metadata", ""),
    }
