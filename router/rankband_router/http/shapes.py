"""The JSON that routes return, for OpenAPI. `rankband.plain` builds it, and a test holds it to these."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

Score = Annotated[str, Meta(pattern=r"^-?\d+(\.\d+)?$", description="Exact, with the column's decimals.")]
Time = Annotated[str, Meta(description="ISO 8601, with the offset of the board's zone.")]
Exact = Annotated[bool, Meta(description="False if the answer is estimated or possibly stale.")]
Token = Annotated[str | None, Meta(description="Give it as `page`. Null at the end.")]
Waiting = Annotated[bool, Meta(description="The player gets a group once the league's last period is final.")]


class Column(TypedDict):
    order: str
    decimals: int


class Tier(TypedDict):
    name: str
    reach: Annotated[str, Meta(description="A last rank, a share such as 1%, or a score such as score:1500.")]


class Board(TypedDict):
    name: str
    operator: str
    columns: list[Column]
    format: NotRequired[Annotated[str, Meta(description="`time`, if the first column is seconds.")]]
    ties: str
    windows: list[str]
    timezone: str
    grace_s: int
    public: bool
    cache_s: int
    live_top: NotRequired[int]
    description: str
    announce_top: NotRequired[int]
    schedule: NotRequired[str]
    duration_s: NotRequired[int]
    join: NotRequired[bool]
    max_entrants: NotRequired[int]
    max_attempts: NotRequired[int]
    leagues: NotRequired[list[str]]
    group_size: NotRequired[int]
    promote: NotRequired[int]
    demote: NotRequired[int]
    tiers: NotRequired[list[Tier]]


class Boards(TypedDict):
    boards: list[Board]
    next: Token


class Ladder(TypedDict, total=False):
    period: str
    segment: str
    period_end: Time


class Labels(TypedDict, total=False):
    tier: str | None
    league: str
    group: str


class Entry(Labels):
    player: str
    score: Score
    score_text: NotRequired[Annotated[str, Meta(description="On a board of times, the score as 1:07.075.")]]
    subscores: NotRequired[list[Score]]
    rank: int
    friend_rank: NotRequired[int]
    name: NotRequired[Annotated[str, Meta(description="The display name. Players choose it: show it as text.")]]
    time: NotRequired[Time]
    metadata: NotRequired[str]
    move: NotRequired[Annotated[str, Meta(description="In a league's group: up, stay or down.")]]


class Page(Ladder):
    entries: list[Entry]
    total: int
    next: Token
    previous: Token
    exact: Exact
    age_s: NotRequired[float]


class Rank(Entry, Ladder):
    total: int
    top_percent: float
    exact: Exact
    rank_min: NotRequired[int]
    rank_max: NotRequired[int]


class Ranks(TypedDict):
    ranks: Annotated[list[Rank | None], Meta(description="One for each player, in order. Null if they have no score.")]


class Standings(Ladder):
    entries: list[Entry]
    total: int
    revision: int
    checksum: Annotated[str, Meta(description="SHA-256 of the whole of the standings, not of this page.")]
    held: Annotated[int | None, Meta(description="Scores in quarantine that may yet revise them. Null if unknown.")]
    next: Token


class Standing(Ladder, Labels):
    score: Score | None
    score_text: NotRequired[str]
    subscores: NotRequired[list[Score]]
    rank: Annotated[int | None, Meta(description="Null without `with_rank`.")]
    total: int | None
    exact: Exact
    top_percent: NotRequired[float]
    rank_min: NotRequired[int]
    rank_max: NotRequired[int]
    previous_rank: NotRequired[int]
    waiting: NotRequired[Waiting]


class Hold(TypedDict):
    id: str
    rule: str
    reason: str


class Result(Standing):
    player: str
    changed: bool
    duplicate: bool
    held: NotRequired[Hold]
    hidden: NotRequired[bool]
    attempts_left: NotRequired[int]
    overtaken: NotRequired[list[str]]
    ladders: NotRequired[list[Standing]]
    missed_periods: NotRequired[list[str]]


class Event(TypedDict):
    id: str
    type: str
    time: str
    board: str
    cursor: str
    period: NotRequired[str]
    revision: NotRequired[int]
    total: NotRequired[int]
    checksum: NotRequired[str]
    hold_id: NotRequired[str]
    rule: NotRequired[str]


class Events(TypedDict):
    events: list[Event]
    cursor: str


class Place(Rank):
    board: str


class Profile(TypedDict):
    entries: list[Place]
    next: Token


class Period(TypedDict):
    name: str
    window: str
    state: str
    current: bool
    start: Time | None
    end: Time | None
    closes: Time | None
    ladders: int
    revision: int | None


class Periods(TypedDict):
    periods: list[Period]
    next: Token


class League(Ladder):
    league: str | None
    group: Annotated[str | None, Meta(description="Null until the player has a score in the period, and is seated.")]
    waiting: Waiting
    entries: list[Entry]
    total: int
    exact: Exact


class Tournament(TypedDict):
    period: str
    state: str
    start: Time | None
    end: Time | None
    entrants: int | None
    max_entrants: int | None
    max_attempts: int | None
    joined: NotRequired[bool]
    attempts_used: NotRequired[int]
    attempts_left: NotRequired[int | None]


class Cutoff(TypedDict):
    name: str
    last_rank: int
    min_score: Score | None


class Tiers(Ladder):
    tiers: list[Cutoff]
    total: int
    exact: Exact


class Segment(TypedDict):
    name: str
    total: int


class Segments(Ladder):
    segments: list[Segment]
    next: Token


class Problem(TypedDict):
    reason: Annotated[str, Meta(description="Stable, such as BOARD_NOT_FOUND. Only status 503 is worth a retry.")]
    message: str


class Error(TypedDict):
    error: Problem


class Detail(TypedDict):
    type: str
    value: Annotated[str, Meta(description="A google.rpc.ErrorInfo, in base64.")]
    debug: Annotated[dict[str, str], Meta(description="The same in JSON, with its `reason`.")]


class ConnectError(TypedDict):
    code: Annotated[str, Meta(description="gRPC's code in lower case. Only `unavailable` is worth a retry.")]
    message: str
    details: list[Detail]
