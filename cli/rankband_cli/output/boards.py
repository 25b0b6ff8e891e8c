"""A board's definition, as text and as JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rankband_cli.options import board_contests, board_periods, board_rules
from rankband_cli.options.times import format_duration
from rankband_cli.output.text import print_json, print_line, print_table

if TYPE_CHECKING:
    from rankband import Board


def _fields(board: "Board") -> dict[str, Any]:
    from rankband.plain import board_fields

    return board_fields(board)


def all_fields(board: "Board") -> dict[str, Any]:
    from rankband.plain import contest_fields

    return _fields(board) | board_periods.fields(board) | contest_fields(board) | board_rules.fields(board)


def _readable(fields: dict[str, Any]) -> dict[str, str]:
    columns = [f"{c['order']} (0.{'0' * c['decimals']})" if c["decimals"] else c["order"] for c in fields["columns"]]
    if "format" in fields:
        columns[0] = f"{columns[0]} as a time"
    texts = fields | {
        "columns": ", ".join(columns),
        "windows": ", ".join(fields["windows"]),
        "grace_s": format_duration(fields["grace_s"]),
        "public": "yes" if fields["public"] else "",
        "cache_s": format_duration(fields["cache_s"]) if fields["public"] else "",
    }
    return {
        name.removesuffix("_s"): text
        for name, text in texts.items()
        if name not in ("format", "live_top", "announce_top")
    }


def print_board(board: "Board", as_json: bool, title: str) -> None:
    if as_json:
        print_json(all_fields(board))
        return
    texts = _readable(_fields(board)) | board_periods.readable(board) | board_contests.readable(board)
    texts |= board_rules.readable(board)
    texts["live top"] = f"{board.live_top:,}" if board.live_top else ""
    texts["announce top"] = str(board.announce_top or "")
    print_line(f"{title} {texts.pop('name')}")
    for name, text in texts.items():
        if text:
            print_line(f"  {name:<13}{text}")


def print_boards(boards: Sequence["Board"]) -> None:
    rows = [_readable(_fields(board)) for board in boards]
    print_table([name.upper() for name in rows[0]], [list(row.values()) for row in rows])
