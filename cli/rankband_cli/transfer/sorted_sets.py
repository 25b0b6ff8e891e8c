"""Reads existing Redis sorted sets, and changes nothing in them."""

import os
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import cast

import redis

from rankband import ScoreError, parse_score
from rankband_cli.failures import CommandError
from rankband_cli.transfer.checking import checked_player
from rankband_cli.transfer.problems import Problems, shown
from rankband_cli.transfer.spool import BATCH_ROWS, Row, Spool
from rankband_core import limits

_TIMEOUT_S = 30


def read_sorted_sets(
    url: str, key: str, segment: str, decimals: int, rounding: bool, spool: Spool, problems: Problems
) -> list[str]:
    """Returns each set's segment: what `*` matches in `key`, alone or in the place of `*` in `segment`."""
    if key.count("*") > 1 or segment.count("*") > key.count("*") or ("*" in key and segment and "*" not in segment):
        raise CommandError("give one * in --key and, with --segment, one there: --key 'lb:*' --segment 'region:*'")
    try:
        with _connect(url) as server:
            segments = _segments(server, key, segment)
            for name, name_segment in sorted(segments.items()):
                for members in _scan(server, name):
                    spool.add(_rows(name, name_segment, members, decimals, rounding, problems))
    except redis.RedisError as error:
        # The URL is not repeated, since it may hold a password.
        raise CommandError(f"could not read Redis ({error}). Check the URL and --key.") from None
    return sorted(segments.values())


def _connect(url: str) -> redis.Redis:
    try:
        server = redis.Redis.from_url(
            url,
            password=os.environ.get("RANKBAND_IMPORT_PASSWORD"),
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
        )
    except ValueError:
        # A password with a / in it reads as a port, which the parser's own message would quote.
        raise CommandError(
            "the Redis URL is not like redis://HOST:6379/0. Give a password in RANKBAND_IMPORT_PASSWORD."
        ) from None
    # A URL copied from an application may ask for text, and it overrides an argument.
    server.connection_pool.connection_kwargs["decode_responses"] = False
    return server


def _segments(server: redis.Redis, key: str, segment: str) -> dict[bytes, str]:
    before, star, after = key.encode().partition(b"*")
    found = {}
    if star:
        pattern = re.sub(r"[\\?\[\]]", r"\\\g<0>", key)
        for name in server.scan_iter(pattern, count=1000, _type="zset"):
            part = name[len(before) : len(name) - len(after)].decode(errors="backslashreplace")
            if part:
                found[name] = (segment or "*").replace("*", part)
            if len(found) > limits.LADDERS_MAX:
                raise CommandError(f"{shown(key)} matches over {limits.LADDERS_MAX:,} sorted sets: narrow --key")
    elif server.type(key) == b"zset":
        found[before] = segment
    if not found:
        raise CommandError(f"Redis has no sorted set at {shown(key)}: check --key, and the database in the URL")
    return found


def _scan(server: redis.Redis, name: bytes) -> Iterator[list[tuple[bytes, float]]]:
    """ZSCAN misses no member while the set is written to. It may repeat one, which is then set twice."""
    cursor = 0
    while True:
        cursor, members = cast(tuple[int, list[tuple[bytes, float]]], server.zscan(name, cursor, count=BATCH_ROWS))
        yield members
        if not cursor:
            return


def _rows(
    name: bytes, segment: str, members: list[tuple[bytes, float]], decimals: int, rounding: bool, problems: Problems
) -> Iterator[Row]:
    for member, score in members:
        try:
            # Position 0 gives them all one time, so ties go by id rather than by the order of a hash table.
            yield 0, 0, checked_player(member.decode()), exact_score(score, decimals, rounding), (), None, "", segment
        except ValueError as error:
            where = " in ".join(shown(text.decode(errors="backslashreplace")) for text in (member, name))
            cause = "is not UTF-8 text" if isinstance(error, UnicodeError) else error
            problems.add(0, f"member {where}: {'score' if isinstance(error, ScoreError) else 'the id'} {cause}")


def exact_score(score: float, decimals: int, rounding: bool) -> int:
    """Redis holds a double. Its shortest spelling is what was written, unless neighbouring scores share it."""
    if rounding:
        return parse_score(f"{Decimal(score if abs(score) >= 2**53 else repr(score)):.{decimals}f}", decimals)
    value = parse_score(repr(score), decimals)
    if score in ((value - 1) / 10**decimals, (value + 1) / 10**decimals):
        raise ScoreError(f"{score!r} has more digits than Redis keeps, so it may have been rounded there")
    return value
