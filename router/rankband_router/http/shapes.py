"""The JSON that routes return, for OpenAPI. `rankband.plain` builds it, and a test holds it to these."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

Score = Annotated[str, Meta(pattern=r"^-?\d+(\.\d+)?$", description="Exact, with the column's decimals.")]
Time = Annotated[str, Meta(description="ISO 8601, with the offset of the board's zone.")]
Exact = Annotated[bool, Meta(description="False if the answer is estimated or possibly stale.")]
Token = Annotated[str | None, Meta(description="Give it as `page`. Null at the end.")]


class Column(TypedDict):
    order: str
    decimals: int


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


class Boards(TypedDict):
    boards: list[Board]
    next: Token


class Ladder(TypedDict, total=False):
    period: str
    segment: str
    period_end: Time


class Entry(TypedDict):
    player: str
    score: Score
    score_text: NotRequired[Annotated[str, Meta(description="On a board of times, the score as 1:07.075.")]]
    subscores: NotRequired[list[Score]]
    rank: int
    friend_rank: NotRequired[int]
    name: NotRequired[Annotated[str, Meta(description="The display name. Players choose it: show it as text.")]]
    time: NotRequired[Time]
    metadata: NotRequired[str]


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


class Standing(Ladder):
    score: Score | None
    score_text: NotRequired[str]
    subscores: NotRequired[list[Score]]
    rank: Annotated[int | None, Meta(description="Null without `with_rank`.")]
    total: int | None
    exact: Exact
    top_percent: NotRequired[float]
    previous_rank: NotRequired[int]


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
    ladders: NotRequired[list[Standing]]
    missed_periods: NotRequired[list[str]]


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
