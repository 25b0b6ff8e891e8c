"""The checkers of leagues and of limits on entry. Each yields what in a run's ledger breaks its promise."""

from collections import Counter, defaultdict

from rankband.v1.types_pb2 import MOVE_DOWN, MOVE_STAY, MOVE_UP
from rankband_core.errors import Reason
from tests.simulation.contests import ATTEMPTS, ENTRANTS, GROUP_SIZE, LEAGUES


def _groups(entries):
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.league, entry.group].append(entry)
    return groups


def counted(evidence):
    """Each event that counted is in exactly one period, and none that was refused or voided is in any."""
    if ledger := evidence.history.ledger:
        periods = {"league": ledger.seasons, "cup": [ledger.cup]}
        for event in ledger.events:
            scores = [
                entry.score for entries in periods[event.board] for entry in entries if entry.player == event.player
            ]
            times = sum(score >> event.bit & 1 for score in scores)
            late = event.unsure and event.fate not in ("counted", "held", "voided")
            if times != (event.fate == "counted") and not (late and times == 1):
                yield f"{event} is in {times} periods"


def groups(evidence):
    """Everyone who scored before a close has a group, which is within its size and ranked by score."""
    if ledger := evidence.history.ledger:
        for number, entries in enumerate(ledger.firsts, 1):
            for (league, group), members in _groups(entries).items():
                ranked = sorted(members, key=lambda entry: -entry.score)
                if (
                    not group
                    or len(members) > GROUP_SIZE
                    or [it.rank for it in ranked] != [*range(1, len(members) + 1)]
                ):
                    yield f"S{number} has the group {league} {group!r} with {members}"
        for page in ledger.groups:
            if page.total > GROUP_SIZE or {(it.league, it.group) for it in page.entries} - {(page.league, page.group)}:
                yield f"a player was shown {page}"


def moves(evidence):
    """A player sits in the league that their earlier groups' first standings lead to, whatever was revised since."""
    if ledger := evidence.history.ledger:
        league = Counter()
        for number, (entries, revised) in enumerate(zip(ledger.firsts, ledger.seasons, strict=True), 1):
            for (name, _), members in _groups(entry for entry in entries if entry.group).items():
                for entry in members:
                    if name != LEAGUES[at := league[entry.player]]:
                        yield f"{entry.player} sat in {name} in S{number}, not in {LEAGUES[at]}"
                    step = 1 if entry.rank == 1 else -1 if entry.rank == len(members) else 0
                    league[entry.player] = min(max(at + step, 0), len(LEAGUES) - 1)
                    move = (MOVE_DOWN, MOVE_STAY, MOVE_UP)[1 + league[entry.player] - at]
                    told = {(it.group, it.move) for it in (entry, *revised) if it.player == entry.player}
                    if number < len(ledger.firsts) and told != {(entry.group, move)}:
                        yield f"{entry.player} has {told} in S{number}, not the move {move} from {entry.group}"


def entrants(evidence):
    """The cap is never passed, and nobody is turned away before it is reached."""
    if ledger := evidence.history.ledger:
        joined = {player for player, entrant in ledger.entrants.items() if entrant.joined}
        fates = [*((it.player, it.fate) for it in ledger.events if it.board == "cup"), *ledger.joins.items()]
        turned_away = {player for player, fate in fates if fate == Reason.TOURNAMENT_FULL}
        if len(joined) > ENTRANTS or (turned_away and len(joined) < ENTRANTS) or turned_away & joined:
            yield f"{sorted(joined)} entered, and {sorted(turned_away)} were turned away"
        if lost := {player for player, fate in fates if fate in ("joined", "counted", "voided")} - joined:
            yield f"{sorted(lost)} were let in, and are not entrants"


def attempts(evidence):
    """A player has used one attempt for each event in their score, and no more than they had."""
    if ledger := evidence.history.ledger:
        scores = {entry.player: entry.score for entry in ledger.cup}
        for player, entrant in ledger.entrants.items():
            own = [event for event in ledger.events if (event.board, event.player) == ("cup", player)]
            used, allowed = scores.get(player, 0).bit_count(), ATTEMPTS + ledger.grants[player]
            if used > allowed or (entrant.attempts_used, entrant.attempts_left) != (used, allowed - used):
                yield f"{player} has {used} of {allowed} events in their score, and {entrant}"
            taken = used + sum(event.fate == "voided" for event in own)
            if taken < ATTEMPTS and any(event.fate == Reason.NO_ATTEMPTS_LEFT for event in own):
                yield f"{player} was refused with attempts left: {own}"


CONTEST_CHECKERS = (counted, groups, moves, entrants, attempts)
