"""A board's definition: checked once, then held in the form that the hot paths use."""

from collections.abc import Sequence
from functools import cache
from zoneinfo import available_timezones

from google.protobuf.field_mask_pb2 import FieldMask
from xxhash import xxh3_64_intdigest

from rankband.tiers import Tiers
from rankband.v1 import types_pb2 as pb
from rankband_core import limits
from rankband_core.errors import invalid
from rankband_core.model.entrants import check_entry_limits, entry_limits_of
from rankband_core.model.formats import BoardVersion
from rankband_core.model.keys import Layout, RandomLayout
from rankband_core.model.leagues import complete_leagues, leagues_of
from rankband_core.model.names import NAME, NAME_RULE
from rankband_core.model.periods import WINDOW_NAMES, Calendar
from rankband_core.model.schedules import complete_schedule
from rankband_core.model.score_rules import ScoreRules, check_rules, rules_of
from rankband_core.model.seasons import complete_seasons
from rankband_core.model.segments import SegmentRules, complete_segments
from rankband_core.model.writes import Action

FORMAT_PATH = "columns.format"
CHANGEABLE = (
    FORMAT_PATH,
    "description",
    "grace_s",
    "windows",
    "seasons",
    "season_days",
    "retention_s",
    "segments",
    "segments_max",
    "exclusive_dimensions",
    "public",
    "cache_s",
    "live_top",
    "announce_top",
    "join_required",
    "max_entrants",
    "max_attempts",
    "tiers",
    *ScoreRules._fields,
)
_GRACE_DEFAULT_S = 300
_CACHE_DEFAULT_S = 10
_ACTIONS = {pb.OPERATOR_BEST: Action.BEST, pb.OPERATOR_SET: Action.SET, pb.OPERATOR_ADD: Action.ADD}


class Board:
    def __init__(self, version: BoardVersion) -> None:
        self.id = version.id
        self.seed = version.seed
        self.origin = origin = version.origin
        self.lots = (origin.lots_board, origin.lots_seed) if origin else (self.id, self.seed)
        self.definition = pb.Board.FromString(version.definition)
        self.name = self.definition.name
        self.action = _ACTIONS[self.definition.operator]
        self.shared_ties = self.definition.ties == pb.TIES_SHARED
        self.random_ties = self.definition.ties == pb.TIES_RANDOM
        self.windows = tuple(self.definition.windows)
        self.calendar = Calendar(self.definition)
        self.segments = SegmentRules(self.definition)
        self.rules = rules_of(self.definition)
        self.entry = entry_limits_of(self.definition)
        self.leagues = leagues_of(self.definition)
        descending = [column.order == pb.ORDER_DESC for column in self.definition.columns]
        self.tiers = Tiers(self.definition.tiers, descending[0]) if self.definition.tiers else None
        self.labelled = bool(self.tiers or self.leagues)
        # Good for scores and records. Keys need the ladder's own layout.
        self.columns = Layout(descending, bool(self.leagues))

    def layout(self, ladder: str) -> Layout:
        if self.random_ties:
            # Seeded for each ladder, or the same players would win every day's ties.
            seed = xxh3_64_intdigest(ladder.replace(self.id, self.lots[0], 1).encode(), self.lots[1])
            return RandomLayout(self.columns.descending, seed, bool(self.leagues))
        return self.columns


def completed(given: pb.Board, now_us: int) -> pb.Board:
    """A checked copy of a definition, with its defaults filled in."""
    board = pb.Board()
    board.CopyFrom(given)
    board.DiscardUnknownFields()
    if not NAME.fullmatch(board.name):
        raise invalid("board.name", NAME_RULE)
    if len(board.description.encode()) > limits.DESCRIPTION_BYTES_MAX:
        raise invalid("board.description", f"is longer than {limits.DESCRIPTION_BYTES_MAX} bytes")
    if board.operator not in pb.Operator.values():
        raise invalid("board.operator", "is not a known operator")
    if board.ties not in pb.Ties.values():
        raise invalid("board.ties", "is not a known tie rule")
    if board.announce_top > limits.ANNOUNCED_TOP_MAX:
        raise invalid("board.announce_top", f"must be at most {limits.ANNOUNCED_TOP_MAX}")
    if board.announce_top and (board.leagues or board.no_global):
        raise invalid("board.announce_top", "needs a global ranking, so no leagues")
    if 0 < board.live_top < board.announce_top:
        raise invalid("board.announce_top", "must be at most the live top, as no rank below that is exact")
    if board.cache_s > limits.CACHE_MAX_S:
        raise invalid("board.cache_s", f"must be 1 to {limits.CACHE_MAX_S:,} seconds")
    board.cache_s = board.cache_s or _CACHE_DEFAULT_S
    board.operator = board.operator or pb.OPERATOR_BEST
    board.ties = board.ties or pb.TIES_FIRST
    _complete_columns(board)
    _complete_windows(board)
    complete_schedule(board)
    complete_seasons(board, now_us)
    complete_leagues(board)
    complete_segments(board)
    check_rules(board)
    check_entry_limits(board)
    _check_tiers(board)
    return board


def merge_fields(board: pb.Board, given: pb.Board, paths: Sequence[str]) -> None:
    # A mask cannot reach into a list by itself.
    FieldMask(paths=(fields := [path for path in paths if path != FORMAT_PATH])).MergeMessage(given, board, True, True)
    if FORMAT_PATH in paths:
        for column, other in zip(board.columns, given.columns or [pb.Column()], strict=False):
            column.format = other.format
    for field in fields:
        # A merge would take "not given" for 0, rather than the default.
        if pb.Board.DESCRIPTOR.fields_by_name[field].has_presence and not given.HasField(field):  # type: ignore[arg-type]
            board.ClearField(field)  # type: ignore[arg-type]


def check_seasons_fed(given: pb.Board, board: pb.Board) -> None:
    # A board may keep the past seasons of a window that it has given up, but new ones would silently get nothing.
    if (given.seasons or given.season_days) and pb.WINDOW_SEASON not in board.windows:
        raise invalid("board.windows", "must include the season window, since seasons are given")


def _complete_columns(board: pb.Board) -> None:
    if not board.columns:
        board.columns.add()
    if len(board.columns) > limits.COLUMNS_MAX:
        raise invalid("board.columns", f"a board has at most {limits.COLUMNS_MAX}")
    for column in board.columns:
        if column.order not in pb.Order.values():
            raise invalid("board.columns.order", "is not a known order")
        if column.decimals > limits.DECIMALS_MAX:
            raise invalid("board.columns.decimals", f"must be 0 to {limits.DECIMALS_MAX}")
        if column.format not in pb.Format.values():
            raise invalid("board.columns.format", "is not a known format")
        column.order = column.order or pb.ORDER_DESC
    if any(column.format == pb.FORMAT_TIME for column in board.columns[1:]):
        raise invalid("board.columns.format", "only the first column can be a time")


def _complete_windows(board: pb.Board) -> None:
    usual = pb.WINDOW_SEASON if board.seasons or board.season_days or board.schedule else pb.WINDOW_ALL
    board.windows[:] = list(dict.fromkeys(board.windows)) or [usual]
    if not WINDOW_NAMES.keys() >= set(board.windows):
        raise invalid("board.windows", "has one that is not a known window")
    given = board.timezone.lower() or "utc"
    if not (zone := "UTC" if given == "utc" else _zones().get(given)):
        raise invalid("board.timezone", "is not an IANA zone, such as Europe/Paris or UTC")
    board.timezone = zone
    if not board.HasField("grace_s"):
        board.grace_s = _GRACE_DEFAULT_S
    if max(board.grace_s, board.retention_s) > limits.DURATION_MAX_S:
        raise invalid("board", "neither the grace nor the retention can be longer than 10,000 years")


def _check_tiers(board: pb.Board) -> None:
    names = [tier.name for tier in board.tiers]
    if len(names) > limits.TIERS_MAX or len(set(names)) < len(names):
        raise invalid("board.tiers", f"takes up to {limits.TIERS_MAX}, with different names")
    worse = -1 if board.columns[0].order == pb.ORDER_DESC else 1
    furthest: dict[str, tuple[float, str]] = {}
    for tier in board.tiers:
        if not NAME.fullmatch(tier.name):
            raise invalid("board.tiers.name", NAME_RULE)
        if not (kind := tier.WhichOneof("reach")) or not (
            kind == "score" or tier.last_rank or 0 < tier.top_percent <= 100
        ):
            raise invalid("board.tiers", f"{tier.name} needs a rank from 1, a share up to 100%, or a score")
        reach = tier.last_rank or tier.top_percent or worse * tier.score
        if kind in furthest and reach <= furthest[kind][0]:
            raise invalid("board.tiers", f"nobody would get {tier.name} after {furthest[kind][1]}: list the best first")
        furthest[kind] = reach, tier.name


@cache
def _zones() -> dict[str, str]:
    # "localtime" would mean another zone on each host.
    return {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
