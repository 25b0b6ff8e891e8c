"""The safety rules of leagues and tournaments, each with a story in which it matters."""

import asyncio
from functools import partial, wraps

from rankband_core.model.keys import slot_of
from tests.simulation.contests import ENTRANTS, Contests
from tests.simulation.fences import Fence
from tests.simulation.moves import move_slots
from tests.simulation.stage import story
from tests.simulation.workload import PLAYERS


def contest(tell):
    @story
    @wraps(tell)
    async def staged(stage):
        await (contests := Contests(stage.run)).create(grace_s=60)
        await tell(stage, contests)

    return staged


@contest
async def everyone_enters_at_once(stage, contests):
    await contests.submit("cup", PLAYERS * 3)


@contest
async def a_home_dies_with_the_last_place(stage, contests):
    period = stage.view.boards["cup"].id + "/"
    counter = stage.view.slots[slot_of(period.encode()) % len(stage.view.slots)].node
    last = next(player for player in PLAYERS if stage.home_of(player) != counter)
    for player in [player for player in PLAYERS if player != last][: ENTRANTS - 1]:
        await contests.join(player)
    reached, _ = stage.hold_up(home := stage.home_of(last), "append")
    stage.run.start(contests.join(last))
    await reached.wait()
    await stage.replace(home)


@contest
async def a_newcomer_comes_often(stage, contests):
    await contests.submit("league", [stage.player] * 4)
    await contests.submit("league", PLAYERS)


@contest
async def events_are_voided(stage, contests):
    firsts = [(await contests.submit(board, [stage.player] * 2))[0] for board in ("cup", "league")]
    await contests.close(skip_grace=True)
    await stage.view.until(lambda: any(entry.state == "closed" for entry in stage.view.periods.values()))
    for event in firsts:
        await contests.void(event)


@contest
async def a_slot_opens_groups_in_two_homes(stage, contests):
    every_slot = partial(move_slots, stage.cluster, range(len(stage.view.slots)))
    slots = {}
    for player in PLAYERS:
        slots.setdefault(slot_of(player.encode()), []).append(player)
    first, second, *_ = max(slots.values(), key=len)
    others = [player for player in PLAYERS if player not in (first, second)]
    for node, players in ((stage.home, [first, *others[:2], first]), (stage.third, [second, *others[2:]])):
        await every_slot(node)
        await asyncio.sleep(0.5)
        await contests.submit("league", players)


@contest
async def seasons_end_before_the_first_is_final(stage, contests):
    for _ in range(3):
        await contests.submit("league", PLAYERS)
        await contests.close()
        await asyncio.sleep(0.5)
    for season in (3, 2, 1):
        await contests.close(season, skip_grace=True)
        await asyncio.sleep(2)


@contest
async def a_reply_is_lost(stage, contests):
    """Its retry comes in the next season."""
    [event] = await contests.submit("league", [stage.player])
    await contests.close(skip_grace=True)
    await asyncio.sleep(0.5)
    event.fate = ""
    await contests.send([event])


_ENTER = "rankband_node.rules.entry_limits:enter"
_ENTERING = "rankband_node.rules.overlay:Overlay._entering"
_NEXT_SEAT = "rankband_node.rules.seating:next_seat"
_COPIER = "rankband_coordinator.periods.copying:Copier."
_IN_ORDER = seasons_end_before_the_first_is_final

# A comment says what goes wrong without the fences that follow it.
CONTEST_FENCES = {
    # A period passes its cap, or turns players away below it.
    "place before an entry": Fence(
        _ENTER, "entry.max_entrants and not terms.admitted", "False", everyone_enters_at_once, "entrants"
    ),
    "places earlier in the batch": Fence(
        _ENTERING, " + self._admitted[table]", "", everyone_enters_at_once, "entrants"
    ),
    "one place for a player": Fence(
        _ENTERING, "if not (before :=", "if 1 + len(before :=", a_home_dies_with_the_last_place, "entrants"
    ),
    # A player scores too often, or does not get an attempt back.
    "attempts left": Fence(_ENTER, "entrant.attempts_left(entry) == 0", "False", everyone_enters_at_once, "attempts"),
    "attempt of a void": Fence(
        "rankband_node.rules.entry_limits:given_back", "if entrant.used:", "if False:", events_are_voided, "attempts"
    ),
    # A player loses their seat, or a group passes its size.
    "seat of a void": Fence(
        "rankband_node.rules.replaying:replay", "(now.get(name) or record)", "record", events_are_voided, "moves"
    ),
    "size of a group": Fence(
        _NEXT_SEAT, " or group.taken >= leagues.group_size", "", a_slot_opens_groups_in_two_homes, "groups"
    ),
    "epoch in a seat": Fence(_NEXT_SEAT, "slot.epoch", "0", a_slot_opens_groups_in_two_homes, "groups"),
    "seat earlier in the batch": Fence(
        "rankband_node.rules.seating:Seating.seat",
        "if seat := self._seats.get(",
        "if seat := {}.get(",
        a_newcomer_comes_often,
        "rebuildable",
    ),
    # A player sits in the wrong league, or in no group.
    "wait for the last period": Fence(
        "rankband_node.rules.seating:Seating._must_wait",
        "return self._waiting[ladder]",
        "return False",
        _IN_ORDER,
        "moves",
    ),
    "seats before a close": Fence(
        _COPIER + "copy", "await self._promotions[name].seat_waiting()", "pass", _IN_ORDER, "groups"
    ),
    "order of closes": Fence(
        "rankband_coordinator.periods.closing:Closing._frozen",
        " and not awaits_earlier(view, name)",
        "",
        _IN_ORDER,
        "moves",
    ),
    # A retry counts again in the next season.
    "event id of a league's score": Fence(
        "rankband_node.rules.decide:_Batch._settle",
        "if first := self._digests.get(hashed):",
        "if first := None:",
        a_reply_is_lost,
        "counted",
    ),
}
