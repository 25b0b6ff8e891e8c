"""The console's reads of boards and the cluster. Like its others, they are no part of the HTTP API, and change with it.

The board is in the query and not the path, so that a public board does not open them to other origins.
"""

import asyncio
from itertools import pairwise
from typing import Annotated, Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from msgspec import Meta

from rankband import plain
from rankband.scores import format_of, format_score
from rankband.v1 import coordinator_pb2 as cluster
from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import types_pb2 as pb
from rankband_core.errors import Failure, Reason
from rankband_router.http import queries
from rankband_router.http.console import bins
from rankband_router.http.console.files import PATH
from rankband_router.http.routes import Body, Call, Route, body_of, find_board, place, raise_if_failed

# One player in this many, at each end, is left to an open bin: one wild score must not flatten the rest.
_TAIL = 200
BoardName = Annotated[str, Meta(description="The board's name.")]


class OfBoard(queries.InLadder, kw_only=True):
    board: BoardName


class Named(queries.Query, kw_only=True):
    board: BoardName


async def get_board(call: Call, _: None, query: Named) -> Body:
    board = await find_board(call, query.board)
    segments = {"no_global": board.no_global, "segments": list(board.segments)}
    return body_of(plain.board_fields(board) | plain.contest_fields(board) | segments)


async def get_status(call: Call, _: None, query: queries.Query) -> Body:
    return body_of(_fields(await call(cluster.GetStatusRequest())))


async def get_bands(call: Call, _: None, query: OfBoard) -> Body:
    reply = await call(cluster.ListBandsRequest(ladder=place(pb.Board(name=query.board), query)["ladder"]))
    fields = _fields(reply)
    bands = fields["bands"]
    format = format_of(pb.Column(format=reply.format))
    for band in bands:
        for end in band.keys() & {"best_score", "worst_score"}:
            band[end] = format_score(int(band[end]), reply.decimals, format)
    return body_of({"bands": bands, "tail": fields.get("tail")})


async def get_histogram(call: Call, _: None, query: OfBoard) -> Body:
    """`counts` has one more than `edges`: the players below the first, between each two, and from the last up."""
    board = await find_board(call, query.board)
    where = place(board, query)

    async def page_at(rank: int) -> api.Page:
        page: api.Page = (await call(api.ListEntriesRequest(**where, page_size=1, from_rank=rank))).page
        return page

    top = await page_at(1)
    if not top.total:
        return body_of({"edges": [], "labels": [], "counts": [], "total": 0, "exact": top.exact})
    where["ladder"] = top.ladder  # A period may end between two calls.
    tail = top.total // _TAIL
    ends = await asyncio.gather(page_at(1 + tail), page_at(top.total - tail))
    scores = [entry.score for page in ends for entry in page.entries]
    if len(scores) < len(ends):
        raise Failure(Reason.NOT_READY, "part of the ladder is out of reach, or has just been removed; try again")
    column = board.columns[0]
    edges = bins.edges(min(scores), max(scores), 10**column.decimals if format_of(column) == "time" else None)
    asks = [bins.query_ahead_of(edge, board) for edge in edges]
    ranks = (await call(api.GetRanksRequest(**where, queries=[ask for ask in asks if not isinstance(ask, bool)]))).ranks
    answers = (raise_if_failed(rank).entry.rank - 1 for rank in ranks)
    ahead = [top.total * ask if isinstance(ask, bool) else min(next(answers), top.total) for ask in asks]
    # Sorted, since writes go on between the counts.
    counts = [after - before for before, after in pairwise([0, *sorted(ahead), top.total])]
    return body_of(
        {
            "edges": [format_score(edge, column.decimals) for edge in edges],
            "labels": [format_score(edge, column.decimals, format_of(column)) for edge in edges],
            "counts": counts if column.order == pb.ORDER_ASC else counts[::-1],
            "total": top.total,
            "exact": top.exact and all(rank.exact for rank in ranks),
        }
    )


def _fields(reply: Message) -> dict[str, Any]:
    return MessageToDict(reply, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


ROUTES = (
    Route(PATH + "board", get_board, Named, dict, False),
    Route(PATH + "status", get_status, queries.Query, dict, False),
    Route(PATH + "bands", get_bands, OfBoard, dict, False),
    Route(PATH + "histogram", get_histogram, OfBoard, dict, False),
)
