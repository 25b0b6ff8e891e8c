"""The second baseline: the service that a team would write in an afternoon, on grpc.aio and redis-py.

It speaks the same API, on one sorted set, with nothing durable. usage: python -m benchmarks.plain REDIS_SOCKET
"""

import asyncio
import sys
from collections.abc import Sequence

import grpc
from redis.asyncio import Redis

from rankband.v1 import leaderboard_pb2 as api
from rankband.v1 import leaderboard_pb2_grpc
from rankband.v1.types_pb2 import Entry


class Plain(leaderboard_pb2_grpc.LeaderboardServiceServicer):
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def SubmitScore(self, request: api.SubmitScoreRequest, _: object) -> api.SubmitScoreResponse:
        [result] = await self._submit([request.submission], request.with_rank)
        return api.SubmitScoreResponse(result=result)

    async def SubmitScores(self, request: api.SubmitScoresRequest, _: object) -> api.SubmitScoresResponse:
        return api.SubmitScoresResponse(results=await self._submit(request.submissions, request.with_rank))

    async def GetRank(self, request: api.GetRankRequest, _: object) -> api.GetRankResponse:
        [rank] = await self._ranks(request.ladder.board, [request.player])
        return api.GetRankResponse(rank=rank)

    async def GetRanks(self, request: api.GetRanksRequest, _: object) -> api.GetRanksResponse:
        players = [query.player for query in request.queries]
        return api.GetRanksResponse(ranks=await self._ranks(request.ladder.board, players))

    async def ListEntries(self, request: api.ListEntriesRequest, _: object) -> api.ListEntriesResponse:
        return api.ListEntriesResponse(page=await self._page(request.ladder.board, 0, request.page_size))

    async def ListAround(self, request: api.ListAroundRequest, _: object) -> api.ListAroundResponse:
        first = max(await self._redis.zrevrank(request.ladder.board, request.player) - request.above, 0)
        page = await self._page(request.ladder.board, first, request.above + 1 + request.below)
        return api.ListAroundResponse(page=page)

    async def _submit(self, submissions: Sequence[api.Submission], with_rank: bool) -> list[api.SubmitResult]:
        pipeline = self._redis.pipeline(transaction=False)
        for submission in submissions:
            pipeline.zincrby(submission.board, submission.score, submission.player)
        for submission in submissions if with_rank else ():
            pipeline.zrevrank(submission.board, submission.player)
        replies = await pipeline.execute()
        results = [api.SubmitResult(score=int(score)) for score in replies[: len(submissions)]]
        for result, before in zip(results, replies[len(submissions) :], strict=False):
            result.standings.add(rank=before + 1)
        return results

    async def _ranks(self, board: str, players: list[str]) -> list[api.Rank]:
        pipeline = self._redis.pipeline(transaction=False).zmscore(board, players)
        for player in players:
            pipeline.zrevrank(board, player)
        scores, *befores = await pipeline.execute()
        rows = zip(players, scores, befores, strict=True)
        return [api.Rank(entry=Entry(player=player, score=int(score), rank=n + 1)) for player, score, n in rows]

    async def _page(self, board: str, first: int, size: int) -> api.Page:
        rows = enumerate(await self._redis.zrevrange(board, first, first + size - 1, withscores=True), first + 1)
        return api.Page(entries=[Entry(player=player, score=int(score), rank=rank) for rank, (player, score) in rows])


async def serve(socket: str) -> None:
    server = grpc.aio.server()
    redis = Redis(unix_socket_path=socket, protocol=2, max_connections=1000)
    leaderboard_pb2_grpc.add_LeaderboardServiceServicer_to_server(Plain(redis), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
