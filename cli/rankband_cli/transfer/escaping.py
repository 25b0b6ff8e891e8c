"""Keeps exported text from being read by a spreadsheet as a formula, number or date, and undoes that on import."""

import re
from collections.abc import Sequence

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_LOOKS_LIKE_MORE_THAN_TEXT = re.compile(
    rf"""
      [=+\-@'\#＝＋－＠\s\x00-\x1f]                                           # a formula, an error, or hidden by spaces
    | (?:true|false)\s*\Z
    | (?=\W*+\d|(?:{_MONTH})\W*+\d) (?:[\W\d]|{_MONTH}|[ap]m?|[etz])*+\Z    # 007, $5, 1e5, 3:05 pm, SEPT2
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def escaped(text: str) -> str:
    """A leading apostrophe is itself escaped, so no two texts give the same result."""
    return f"'{text}" if _LOOKS_LIKE_MORE_THAN_TEXT.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LOOKS_LIKE_MORE_THAN_TEXT.match(cell, 1) else cell


def csv_cells(texts: Sequence[str]) -> list[str]:
    """Escapes and quotes a column. Python's own writer, before 3.13, leaves a lone CR unquoted."""
    any_needs_it = any(map(_LOOKS_LIKE_MORE_THAN_TEXT.match, filter(None, texts)))
    cells = list(map(escaped, texts) if any_needs_it else texts)
    if not _NEEDS_QUOTES.search("".join(cells)):
        return cells
    return ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]
