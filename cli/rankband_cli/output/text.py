"""What commands print: lines and tables for people, one JSON object for programs.

Players choose their own ids, so all text is escaped on its way to the terminal.
"""

import json
import sys
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

# Controls, invisible formatting (bidi among it), surrogates and line separators.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Emoji and Persian are spelt with the two joiners.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Spell out, as in a Python string, each character that could steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE_CATEGORIES and char not in _JOINERS else char
        for char in text
    )


def print_line(text: str = "") -> None:
    print(printable(text))


def print_note(text: str) -> None:
    """Print a line on standard error, apart from the result."""
    print(printable(text), file=sys.stderr)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> None:
    """Print aligned columns; those named in `right` to the right. No cell is cut short, so ids can be copied."""
    from rich.cells import cell_len

    columns = []
    for cells in zip(headers, *rows, strict=True):
        texts = list(map(printable, map(str, cells)))
        lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
        width, pad = max(lengths), str.rjust if cells[0] in right else str.ljust
        columns.append([pad(text, width + len(text) - length) for text, length in zip(texts, lengths, strict=True)])
    print("\n".join(map(str.rstrip, map("  ".join, zip(*columns, strict=True)))))


def counted(count: int, noun: str) -> str:
    """Say "1 player" or "1,200 players"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
