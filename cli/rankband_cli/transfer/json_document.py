"""Reads one JSON document: a list of objects, or an object that holds one such list."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ijson

from rankband_cli.failures import CommandError
from rankband_cli.transfer.json_lines import Record
from rankband_cli.transfer.lines import LINE_CHARACTERS_MAX
from rankband_cli.transfer.problems import Problems, shown

DEPTH_MAX = 100
_STARTS, _ENDS = ("start_map", "start_array"), ("end_map", "end_array")
# The parser would read it as a question mark, which could make two ids one.
_HALF_A_PAIR = re.compile(r"\\(?<!\\\\)u[dD][89abAB]\w\w(?:[^\\]|\\[^u]|\\u[^dD]|\\u[dD][^c-fC-F])")
_UNREADABLE = (ijson.JSONError, ValueError, ArithmeticError)


@dataclass
class _Survey:
    """Follows the parser's events, to find the lists of objects that are not inside another list."""

    depth: int = 0
    # The list that the parser is in, as its path and depth.
    path: str = ""
    inside: int | None = None
    items: int = 0
    found: list[str] = field(default_factory=list)
    has_objects: bool = False
    has_list: bool = False

    def follow(self, events: Iterable[tuple[str, str, Any]]) -> bool:
        """Returns whether the parser got past any one value."""
        depth, inside, moved = self.depth, self.inside, False
        for path, event, _ in events:
            if event in _ENDS:
                depth -= 1
                if inside is not None and depth < inside:
                    inside = None
                    self.found += [self.path] * self.has_objects
                continue
            if depth == inside:
                self.items += 1
                self.has_objects |= event == "start_map"
                moved = True
            elif inside is None:
                moved = True
                if event == "start_array":
                    inside, self.path, self.items, self.has_objects, self.has_list = depth + 1, path, 0, False, True
            if event in _STARTS:
                depth += 1
                if depth > DEPTH_MAX:
                    raise ValueError(f"it is nested over {DEPTH_MAX} deep")
        self.depth, self.inside = depth, inside
        return moved


def find_list(texts: Iterable[str]) -> str | None:
    """The path of the document's one list of objects, or None if its lists have none. Checks all of the document."""
    query, events, unmoved = _Survey(), ijson.sendable_list(), 0
    parser = ijson.parse_coro(events)
    recent = " "
    try:
        for text in texts:
            if half := _HALF_A_PAIR.search(recent := recent[-12:] + text, 1):
                raise ValueError(f"{half[0][:6]} is half of a character")
            # In pieces, since the parser makes a path for each level before the depth can be checked.
            for start in range(0, len(text), 4096):
                parser.send(text[start : start + 4096].encode())
                unmoved = 0 if query.follow(events) else unmoved + 4096
                events.clear()
            if unmoved > LINE_CHARACTERS_MAX:
                raise ValueError(f"one value is over {LINE_CHARACTERS_MAX:,} characters long")
            if len(query.found) > 1:
                break
        else:
            parser.close()
            query.follow(events)
    except _UNREADABLE as error:
        query.follow(events if isinstance(error, ijson.JSONError) else ())
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        where = f" at or after item {query.items:,}" if query.items else ""
        raise CommandError(
            f"the JSON cannot be read{where}: {' '.join(cause.split()[:40]).split(' (right here)')[0]}"
        ) from None
    if len(query.found) > 1:
        first, second = map(shown, query.found[:2])
        raise CommandError(
            f"the JSON has several lists of objects, such as {first} and {second}: keep one, as `jq` can"
        )
    if not query.found and (query.items or not query.has_list):
        raise CommandError('the JSON has no list of objects: write it like [{"player": "ann", "score": 9}]')
    return query.found[0] if query.found else None


def list_items(texts: Iterable[str], path: str, problems: Problems) -> Iterator[tuple[list[int], list[Record]]]:
    """Blocks of objects with their places in the list, from 1."""
    items, first = ijson.sendable_list(), 1
    parser = ijson.items_coro(items, f"{path}.item" if path else "item")
    for text in texts:
        parser.send(text.encode())
        numbers, records = [], []
        for number, item in enumerate(items, first):
            if isinstance(item, dict):
                numbers.append(number)
                records.append(item)
            else:
                problems.add(number, "is not a JSON object")
        first += len(items)
        items.clear()
        yield numbers, records
    parser.close()
