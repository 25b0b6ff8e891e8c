"""The query strings that routes take. Each type both checks a request and describes it in OpenAPI.

Player ids are never in a path, where proxies and browsers would tidy away their slashes and dots.
"""

from functools import cache
from typing import Annotated, Literal, TypeVar, get_args
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from rankband_core import limits
from rankband_core.errors import invalid

_FIELDS_MAX = limits.FRIENDS_MAX + 20

Player = Annotated[str, Meta(description="The player's id, percent-encoded as UTF-8.")]
Size = Annotated[int, Meta(ge=1, le=limits.PAGE_SIZE_MAX, description="How many entries.")]
Neighbours = Annotated[int, Meta(ge=0, le=limits.NEIGHBOURS_MAX, description="How many neighbours on this side.")]
Token = Annotated[str, Meta(description="The `next` or `previous` of an earlier reply.")]
Details = Annotated[bool, Meta(description="Add each entry's display name, time and metadata.")]
WindowName = Literal["all", "daily", "weekly", "monthly", "season"]
_PERIOD = "2025-06-10, 2025-W01, 2025-06, a season's name, `previous` or `next`."


class Query(Struct, kw_only=True):
    pass


class Paged(Query, kw_only=True):
    page: Token = ""


class Ladder(Query, kw_only=True):
    window: Annotated[WindowName | None, Meta(description="The current period of this window.")] = None
    period: Annotated[str, Meta(description=_PERIOD)] = ""
    segment: Annotated[str, Meta(description="Such as region:eu.")] = ""


class InLadder(Ladder, kw_only=True):
    precision: Annotated[
        Literal["exact", "approximate"] | None, Meta(description="`exact` fails rather than mark an answer.")
    ] = None


class Top(InLadder, kw_only=True):
    n: Size = 10
    from_rank: Annotated[int, Meta(ge=0, le=2**48, description="Start at this rank.")] = 0
    page: Token = ""
    details: Details = False


class Rank(InLadder, kw_only=True):
    player: Player


class Ranks(InLadder, kw_only=True):
    player: Annotated[list[str], Meta(description=f"A player's id. Repeat it for up to {limits.RANK_QUERIES_MAX:,}.")]
    details: Details = False


class Standings(Paged, kw_only=True):
    period: Annotated[str, Meta(description="A closed period, such as 2025-06-10.")]
    segment: Annotated[str, Meta(description="Such as region:eu.")] = ""
    names: Annotated[bool, Meta(description="Add each entry's display name.")] = False


class League(Query, kw_only=True):
    player: Player
    period: Annotated[str, Meta(description=_PERIOD)] = ""
    details: Details = False


class Tournament(Query, kw_only=True):
    player: Annotated[str, Meta(description="Add this player's part.")] = ""
    period: Annotated[str, Meta(description=_PERIOD)] = ""


class Segments(Paged, kw_only=True):
    window: Annotated[WindowName | None, Meta(description="The current period of this window.")] = None
    period: Annotated[str, Meta(description=_PERIOD)] = ""


class Events(Query, kw_only=True):
    after: Annotated[str, Meta(description="The `cursor` of an earlier reply or event.")] = ""


class Watch(Ladder, kw_only=True):
    n: Annotated[int, Meta(ge=0, le=limits.PAGE_SIZE_MAX, description="How many of the top. 0 means 10.")] = 0
    player: Annotated[str, Meta(description="Watch this player's surroundings instead of the top.")] = ""
    league: Annotated[bool, Meta(description="Watch the player's group, as the `league` route gives it.")] = False
    above: Annotated[Neighbours | None, Meta(description="With `player`: how many above. The default is 2.")] = None
    below: Annotated[Neighbours | None, Meta(description="With `player`: how many below. The default is 2.")] = None
    details: Details = False


class RankForScore(InLadder, kw_only=True):
    score: Annotated[
        list[str], Meta(description="Such as 129.83 or 2:09.83. Repeat it for each subscore, or for none.")
    ]


class Around(Rank, kw_only=True):
    above: Neighbours = 2
    below: Neighbours = 2
    details: Details = False


class Friends(Rank, kw_only=True):
    friend: Annotated[list[str], Meta(description="A friend's id. Repeat it for each.")] = []
    details: Details = False


class Periods(Paged, kw_only=True):
    window: Annotated[WindowName | None, Meta(description="List this window alone.")] = None


class Profile(Paged, kw_only=True):
    player: Player
    n: Size = 100


Q = TypeVar("Q", bound=Query)


def parse(query_string: bytes, kind: type[Q]) -> Q:
    """An unknown or repeated parameter is refused: a misspelt `segment` must not give the global ranking."""
    try:
        pairs = parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict", max_num_fields=_FIELDS_MAX)
    except ValueError:
        raise invalid("query", f"must be percent-encoded UTF-8, with at most {_FIELDS_MAX:,} parameters") from None
    repeats = _repeats(kind)
    singles: dict[str, str] = {}
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        if name not in repeats:
            raise invalid(name[:40], f"is not a parameter here; there are {', '.join(repeats) or 'none'}")
        if name in singles:
            raise invalid(name, "is given twice")
        if repeats[name]:
            lists.setdefault(name, []).append(value)
        else:
            singles[name] = value
    try:
        return msgspec.convert({**singles, **lists}, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise invalid(field.rstrip("`") or "query", problem[:200]) from None


@cache
def _repeats(kind: type[Query]) -> dict[str, bool]:
    return {field.name: get_args(field.type)[0] == list[str] for field in msgspec.structs.fields(kind)}
