"""What each path reads. A route turns a query into a call of the gRPC API, and the reply into plain data."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from google.protobuf.message import Message
from starlette.responses import Response
from xxhash import xxh3_128_hexdigest

from rankband import plain
from rankband.events import event_fields
from rankband.messages import enum_number
from rankband.scores import ScoreError, parse_scores
from rankband.v1 import admin_pb2 as admin
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband.v1.events_pb2 import ListEventsRequest
from rankband_core.errors import Failure, Reason, invalid
from rankband_router.codec.page_tokens import decode_token, encode_token
from rankband_router.http import queries, shapes

# Makes the call that takes this request. It gives an awaitable, or for a stream an asynchronous generator.
Call = Callable[[Message], Any]
_REMEMBERED_BYTES_MAX = 64 << 10
_Unsigned = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Body(NamedTuple):
    data: bytes
    etag: str
    exact: bool


class Route(NamedTuple):
    path: str
    # Given the path's board, if it has one, and the query.
    read: Callable[[Call, Any, Any], Awaitable[Body | Response]]
    query: type[queries.Query]
    reply: type
    shared: bool  # the same for everyone, so on a public board any cache may keep it


def tagged(data: bytes, exact: bool = True) -> Body:
    return Body(data, f'"{xxh3_128_hexdigest(data)}"', exact)


def body_of(fields: plain.Fields) -> Body:
    return tagged(msgspec.json.encode(fields), fields.get("exact", True))


async def find_board(call: Call, name: str) -> pb.Board:
    found: pb.Board = (await call(admin.GetBoardRequest(name=name))).board
    return found


async def list_boards(call: Call, _: None, query: queries.Paged) -> Body:
    """Every board, by name."""
    reply = await call(admin.ListBoardsRequest(page_token=query.page))
    return body_of({"boards": list(map(_definition, reply.boards)), "next": reply.next_page_token or None})


async def get_board(call: Call, board: pb.Board, query: queries.Query) -> Body:
    """A board's definition."""
    return body_of(_definition(board))


def _definition(board: pb.Board) -> plain.Fields:
    return plain.board_fields(board) | plain.contest_fields(board)


async def list_periods(call: Call, board: pb.Board, query: queries.Periods) -> Body:
    """A board's periods, the latest first."""
    window = enum_number("window", query.window)
    reply = await call(api.ListPeriodsRequest(board=board.name, window=window, page_token=query.page))
    periods = [plain.period_fields(period, board) for period in reply.periods]
    return body_of({"periods": periods, "next": reply.next_page_token or None})


async def get_top(call: Call, board: pb.Board, query: queries.Top) -> Body:
    """The best players, or any page."""
    request = api.ListEntriesRequest(
        **place(board, query),
        page_size=query.n,
        from_rank=query.from_rank,
        page_token=query.page,
        with_details=query.details,
    )
    return page_body((await call(request)).page, board)


def page_body(page: api.Page, board: pb.Board) -> Body:
    if page.league or page.waiting:
        return body_of(plain.league_fields(page, board))
    data, definition = page.SerializeToString(), board.SerializeToString()
    if len(data) + len(definition) > _REMEMBERED_BYTES_MAX:
        return body_of(plain.page_fields(page, board))
    return _page_body(data, definition)


@lru_cache(maxsize=128)
def _page_body(page: bytes, board: bytes) -> Body:
    """Writing the top as JSON costs more than reading it, and it is mostly as it was a moment ago."""
    return body_of(plain.page_fields(api.Page.FromString(page), pb.Board.FromString(board)))


async def get_rank(call: Call, board: pb.Board, query: queries.Rank) -> Body:
    """A player's rank. 404 with PLAYER_NOT_RANKED if they have no score."""
    rank = (await call(api.GetRankRequest(**place(board, query), player=query.player))).rank
    if fields := _rank_or_none(rank, board):
        return body_of(fields)
    raise Failure(Reason.PLAYER_NOT_RANKED, f"player: has no score in this ladder of {board.name}")


async def get_ranks(call: Call, board: pb.Board, query: queries.Ranks) -> Body:
    """The ranks of many players."""
    asked = [api.RankQuery(player=player) for player in query.player]
    reply = await call(api.GetRanksRequest(**place(board, query), queries=asked, with_details=query.details))
    return body_of({"ranks": [_rank_or_none(raise_if_failed(rank), board) for rank in reply.ranks]})


def _rank_or_none(rank: api.Rank, board: pb.Board) -> plain.Fields | None:
    if rank.HasField("entry"):
        return plain.rank_fields(rank, board)
    if not rank.exact:
        raise Failure(Reason.NOT_READY, "no score was found, but part of the ladder is out of reach; try again")
    return None


async def get_standings(call: Call, board: pb.Board, query: queries.Standings) -> Body:
    """A closed period's final standings, up to 2,048 entries a page. Later pages keep to the first one's revision."""
    revision, position = decode_token(query.page, tuple[_Unsigned, _Unsigned]) if query.page else (0, 0)
    request = api.StreamStandingsRequest(
        ladder=pb.Ladder(board=board.name, period=query.period, segment=query.segment),
        after_position=position,
        revision=revision,
        with_names=query.names,
    )
    async with aclosing(call(request)) as replies:
        run = await anext(replies)
    fields = {"entries": plain.entries_fields(run.entries, board), **plain.ladder_fields(run.ladder)}
    fields |= {"total": run.total, "revision": run.revision, "checksum": run.checksum}
    token = encode_token((run.revision, run.position)) if run.position < run.total else None
    return body_of(fields | {"held": run.held if run.HasField("held") else None, "next": token})


async def get_rank_for_score(call: Call, board: pb.Board, query: queries.RankForScore) -> Body:
    """The rank that a newcomer would get with a score."""
    try:
        score, *subscores = parse_scores(query.score, board.columns)
    except ScoreError as error:
        raise invalid("score", str(error)) from None
    reply = await call(api.GetRankForScoreRequest(**place(board, query), score=score, subscores=subscores))
    return body_of(plain.rank_fields(reply.rank, board))


async def get_around(call: Call, board: pb.Board, query: queries.Around) -> Body:
    """A player and their neighbours. 404 with PLAYER_NOT_RANKED if they have no score."""
    request = api.ListAroundRequest(
        **place(board, query), player=query.player, above=query.above, below=query.below, with_details=query.details
    )
    return body_of(plain.page_fields((await call(request)).page, board))


async def get_friends(call: Call, board: pb.Board, query: queries.Friends) -> Body:
    """A player among their friends."""
    request = api.ListFriendsRequest(
        **place(board, query), player=query.player, friends=query.friend, with_details=query.details
    )
    return body_of(plain.page_fields((await call(request)).page, board))


async def get_league(call: Call, board: pb.Board, query: queries.League) -> Body:
    """A player's league and group, with its ranks and who would move."""
    where = pb.Ladder(board=board.name, period=query.period)
    reply = await call(api.GetLeagueRequest(ladder=where, player=query.player, with_details=query.details))
    return page_body(reply.page, board)


async def get_tournament(call: Call, board: pb.Board, query: queries.Tournament) -> Body:
    """The round that is running, or else the next, with its entrants and a player's attempts."""
    request = api.GetTournamentRequest(ladder=pb.Ladder(board=board.name, period=query.period), player=query.player)
    return body_of(plain.tournament_fields(await call(request), board))


async def list_tiers(call: Call, board: pb.Board, query: queries.Ladder) -> Body:
    """How far each of a board's tiers reaches now."""
    return body_of(plain.tiers_fields(await call(api.ListTiersRequest(ladder=ladder(board, query))), board))


async def list_segments(call: Call, board: pb.Board, query: queries.Segments) -> Body:
    """The segments that have players in a period, with their sizes."""
    where = pb.Ladder(board=board.name, window=enum_number("window", query.window), period=query.period)
    reply = await call(api.ListSegmentsRequest(ladder=where, page_token=query.page))
    return body_of(plain.segments_fields(reply) | {"next": reply.next_page_token or None})


async def list_events(call: Call, _: None, query: queries.Events) -> Body:
    """The next events of the feed. There are no more yet once `cursor` equals `after`."""
    reply = await call(ListEventsRequest(after=query.after))
    return body_of({"events": list(map(event_fields, reply.events)), "cursor": reply.cursor})


async def get_profile(call: Call, _: None, query: queries.Profile) -> Body:
    """A player's places in the open ladders of all boards."""
    reply = await call(api.ListPlayerEntriesRequest(player=query.player, page_size=query.n, page_token=query.page))
    boards = {name: await find_board(call, name) for name in {item.ladder.board for item in reply.entries}}
    entries = []
    for item in reply.entries:
        ladder, rank = item.ladder, raise_if_failed(item.rank)
        entries.append(
            {"board": ladder.board, **plain.ladder_fields(ladder), **plain.rank_fields(rank, boards[ladder.board])}
        )
    return body_of({"entries": entries, "next": reply.next_page_token or None})


def raise_if_failed(rank: api.Rank) -> api.Rank:
    if rank.HasField("error"):
        raise Failure(Reason(rank.error.reason), rank.error.message)
    return rank


def ladder(board: pb.Board, query: queries.Ladder) -> pb.Ladder:
    window = enum_number("window", query.window)
    return pb.Ladder(board=board.name, window=window, period=query.period, segment=query.segment)


def place(board: pb.Board, query: queries.InLadder) -> dict[str, Any]:
    return {"ladder": ladder(board, query), "precision": enum_number("precision", query.precision)}


ROUTES = (
    Route("/v1/boards/{board}/top", get_top, queries.Top, shapes.Page, True),
    Route("/v1/boards/{board}/rank", get_rank, queries.Rank, shapes.Rank, False),
    Route("/v1/boards/{board}/ranks", get_ranks, queries.Ranks, shapes.Ranks, False),
    Route("/v1/boards/{board}/standings", get_standings, queries.Standings, shapes.Standings, False),
    Route("/v1/boards/{board}/around", get_around, queries.Around, shapes.Page, False),
    Route("/v1/boards/{board}/friends", get_friends, queries.Friends, shapes.Page, False),
    Route("/v1/boards/{board}/rank-for-score", get_rank_for_score, queries.RankForScore, shapes.Rank, False),
    Route("/v1/boards/{board}/league", get_league, queries.League, shapes.League, False),
    Route("/v1/boards/{board}/tournament", get_tournament, queries.Tournament, shapes.Tournament, False),
    Route("/v1/boards/{board}/tiers", list_tiers, queries.Ladder, shapes.Tiers, True),
    Route("/v1/boards/{board}/segments", list_segments, queries.Segments, shapes.Segments, False),
    Route("/v1/boards/{board}/periods", list_periods, queries.Periods, shapes.Periods, True),
    Route("/v1/boards/{board}", get_board, queries.Query, shapes.Board, True),
    Route("/v1/boards", list_boards, queries.Paged, shapes.Boards, False),
    Route("/v1/events", list_events, queries.Events, shapes.Events, False),
    Route("/v1/profile", get_profile, queries.Profile, shapes.Profile, False),
)
