"""Cuts a stream of bytes into blocks of whole lines."""

import codecs
import io
from collections.abc import Iterable, Iterator

from rankband_cli.failures import CommandError

BLOCK_BYTES = 1 << 16
LINE_CHARACTERS_MAX = 1 << 20


def line_blocks(chunks: Iterable[bytes], encoding: str) -> Iterator[list[str]]:
    """Lines keep their ends, which a quoted cell may hold. No block is empty."""
    count = 0
    rest = ""
    try:
        for text in codecs.iterdecode(chunks, encoding):
            text = rest + text if count else (rest + text).removeprefix("\ufeff")
            lines = io.StringIO(text, newline="").readlines()
            if lines and len(lines[0]) > LINE_CHARACTERS_MAX:
                raise CommandError(
                    f"line {count + 1} is over {LINE_CHARACTERS_MAX:,} characters long: put one row a line"
                )
            # Even a line that ends in CR is held back, since its LF may come next.
            rest = lines.pop() if lines else ""
            count += len(lines)
            if lines:
                yield lines
    except UnicodeError as error:
        before = error.object[: error.start].decode(encoding, "ignore") if isinstance(error, UnicodeDecodeError) else ""
        line = count + len(io.StringIO(f"{rest}{before}.", newline="").readlines())
        raise not_text(f"line {line}", encoding) from None
    if rest:
        yield [rest]


def not_text(where: str, encoding: str) -> CommandError:
    return CommandError(
        f"{where} is not {encoding} text: save the file as CSV or JSON in UTF-8, "
        "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
    )
