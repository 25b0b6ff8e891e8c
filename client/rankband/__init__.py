"""The Python client of Rankband. See docs/guides/python.md."""

from rankband.client import AsyncClient, Client
from rankband.errors import BatchError, RankbandError, SubmitterError
from rankband.messages import ladder, season, submission
from rankband.scores import ScoreError, format_of, format_score, parse_score
from rankband.signing import sign
from rankband.submitter import AsyncSubmitter, Submitter
from rankband.tiers import tier
from rankband.times import to_datetime, to_microseconds
from rankband.v1.events_pb2 import FeedEvent
from rankband.v1.leaderboard_pb2 import Page, PlayerEntry, Rank, Standing, Submission, SubmitResult
from rankband.v1.moderation_pb2 import HeldScore
from rankband.v1.types_pb2 import Board, Entry, Ladder, Period, Season, Tier

__all__ = [
    "AsyncClient",
    "AsyncSubmitter",
    "BatchError",
    "Board",
    "Client",
    "Entry",
    "FeedEvent",
    "HeldScore",
    "Ladder",
    "Page",
    "Period",
    "PlayerEntry",
    "Rank",
    "RankbandError",
    "ScoreError",
    "Season",
    "Standing",
    "Submission",
    "SubmitResult",
    "Submitter",
    "SubmitterError",
    "Tier",
    "format_of",
    "format_score",
    "ladder",
    "parse_score",
    "season",
    "sign",
    "submission",
    "tier",
    "to_datetime",
    "to_microseconds",
]
