"""Decides which of a file's columns hold the player, the scores, the time and the metadata."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rankband_cli.failures import CommandError
from rankband_cli.transfer.problems import shown

# Groups of names, the most telling first. Two matches in one group are a question for the user.
_OBVIOUS = {
    "player": (
        "player playerid",
        "user userid member memberid accountid uid",
        "id name playername username nickname nick gamertag scorer",
        "driver rider runner racer athlete swimmer pilot competitor participant contestant entrant handle fullname",
        "drivername ridername runnername athletename displayname",
        "driverid riderid runnerid athleteid steamid",
        "team teamname club clubname clan guild squad",
        "teamid clubid clanid guildid",
        "constructor crew school nation country",
    ),
    "score": (
        "score",
        "points pts highscore bestscore totalscore",
        "value total xp rating elo goals kills wins",
        "result",
    ),
    "time": ("time timestamp datetime date at eventtime submittedat achievedat playedat createdat updatedat",),
    "metadata": ("metadata", "meta"),
}
# On a board of times, a column of points is no score.
_OBVIOUS_TIMES = (
    "score",
    "time result laptime bestlap besttime finishtime racetime totaltime nettime chiptime duration elapsed seconds",
    "value total",
)
_SUBSCORES = ("subscore_1", "subscore_2", "subscore_3")
_NAMES_LISTED_MAX = 20


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named, for a board of `score_count` columns."""

    score_count: int = 1
    player: str | None = None
    scores: Sequence[str] = ()
    time: str | None = None
    metadata: str | None = None
    no_time: bool = False
    # Whether the first score is a time.
    timed: bool = False

    def telling_names(self) -> set[str]:
        """Every folded name that could be chosen."""
        given = (self.player, *self.scores, self.time, self.metadata, *_SUBSCORES)
        obvious = {
            name for groups in (*_OBVIOUS.values(), _OBVIOUS_TIMES) for group in groups for name in group.split()
        }
        return obvious | {folded(name) for name in given if name}


@dataclass(frozen=True)
class Columns:
    """The chosen columns, as the file spells them."""

    player: str
    scores: tuple[str, ...]
    time: str | None
    metadata: str | None
    # Whether the time column was found by its dates, and not by a name.
    time_by_content: bool = False
    unused_dates: tuple[str, ...] = ()

    def describe(self) -> str:
        roles = [("player", self.player), *(("score", name) for name in self.scores)]
        chosen = [*roles, ("time", self.time), ("metadata", self.metadata)]
        return ", ".join(f"{role} from {shown(name.strip())}" for role, name in chosen if name)

    def time_note(self) -> str | None:
        if self.time:
            return None
        hint = f" To use the dates in {_listed(self.unused_dates)}, give --time." if self.unused_dates else ""
        return f"No time column was used, so rows are dated at the import and ties follow the file's order.{hint}"


@dataclass(frozen=True)
class Cells:
    """A block of rows as text, a list for each chosen column."""

    columns: Columns
    lines: Sequence[int]
    players: Sequence[str]
    scores: Sequence[Sequence[str]]
    times: Sequence[str] | None
    metadata: Sequence[str] | None
    # Each row with all of its cells, and the text above the header. They tell one file from another.
    whole: Sequence[object]
    title: str = ""
    # Whether export wrote it, so that its ids and times are exactly as meant.
    exported: bool = False
    # Whether the format itself says that "1.234" has a decimal point.
    point_is_certain: bool = False
    # Whether the format suggests it: files with a decimal comma do not separate their cells with commas.
    point_is_likely: bool = False


def export_header(score_count: int) -> list[str]:
    return ["rank", "player", "score", *_SUBSCORES[: score_count - 1], "time", "metadata"]


def folded(name: str) -> str:
    """Makes "Player ID", "player_id" and "playerId" one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def names_a_player(name: str) -> bool:
    """Unlike "name" or "id", which anything may have."""
    return any(folded(name) in group.split() for group in _OBVIOUS["player"][:2])


def may_name_a_player(name: str) -> bool:
    """Also in the plural."""
    return any({folded(name), folded(name).removesuffix("s")} & set(group.split()) for group in _OBVIOUS["player"])


def names_a_duration(name: str) -> bool:
    return folded(name) in _OBVIOUS_TIMES[1].split()


def choose(header: Sequence[str], wanted: Wanted) -> Columns:
    chooser = _Chooser(header)
    # Named columns go first, so that `--score time` keeps "time" from being taken as the time.
    player = chooser.named("player", wanted.player) if wanted.player else None
    scores = [chooser.named("score", name) for name in wanted.scores]
    time = chooser.named("time", wanted.time) if wanted.time else None
    metadata = chooser.named("metadata", wanted.metadata) if wanted.metadata else None

    player = player or chooser.needed("player", _OBVIOUS["player"])
    if not scores:
        scores = [chooser.needed("score", _OBVIOUS_TIMES if wanted.timed else _OBVIOUS["score"])]
        scores += [chooser.needed("score", [folded(name)], name) for name in _SUBSCORES[: wanted.score_count - 1]]
        if chooser.obvious("score", [folded(name) for name in _SUBSCORES]):
            raise CommandError("the file has more subscores than the board: choose the columns to keep with --score")
    if not time and not wanted.no_time:
        time = chooser.obvious("time", _OBVIOUS["time"])
    return Columns(player, tuple(scores), time, metadata or chooser.obvious("metadata", _OBVIOUS["metadata"]))


class _Chooser:
    def __init__(self, header: Sequence[str]) -> None:
        self._header = [name for name in header if name.strip()]
        self._taken: set[str] = set()

    def named(self, role: str, name: str) -> str:
        exact = [cell for cell in self._header if cell == name]
        found = self._only(role, exact or [cell for cell in self._header if folded(cell) == folded(name)])
        if found is None:
            raise CommandError(f"no column is called {shown(name)}: give --{role} one of {_listed(self._header)}")
        return found

    def obvious(self, role: str, groups: Sequence[str]) -> str | None:
        free = [cell for cell in self._header if cell not in self._taken]
        matches = ([cell for cell in free if folded(cell) in group.split()] for group in groups)
        return self._only(role, next(filter(None, matches), []))

    def needed(self, role: str, groups: Sequence[str], subscore: str | None = None) -> str:
        found = self.obvious(role, groups)
        if found is None:
            fix = "give --score once for each of the board's columns" if subscore else f"name it with --{role}"
            raise CommandError(f"found no {subscore or role} column in the header {_listed(self._header)}: {fix}")
        return found

    def _only(self, role: str, matches: list[str]) -> str | None:
        if len(matches) > 1:
            fix = f"choose with --{role}" if len(set(matches)) == len(matches) else "rename one"
            raise CommandError(f"the {role} could be any of the columns {_listed(matches)}: {fix}")
        self._taken.update(matches)
        return matches[0] if matches else None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(shown(name) for name in names[:_NAMES_LISTED_MAX]) + ", ..." * (len(names) > _NAMES_LISTED_MAX)
