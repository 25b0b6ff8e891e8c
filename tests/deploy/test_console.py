"""The console's overview in a real Chromium."""

import os
import random
import re
import signal
import subprocess
import sys
import threading
import zipfile
from bisect import bisect_right
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import cycle, takewhile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rankband import Client, ladder, parse_score, submission
from rankband.v1 import coordinator_pb2 as api
from rankband_router.http.console import files
from tests.deploy.browser import MARKUP, look
from tests.harness.up import Up, wait_for
from tests.harness.web import fetch


def split(client, board, score, node):
    request = api.SplitRequest(ladder=ladder(board), score=score, node=node)
    wait_for(lambda: client.call(request, api.SplitResponse).progress.done)


@pytest.fixture(scope="module")
def arena(client):
    """p1 to p600 on 600 down to 1, with the best 100 on node-1, the next 200 on node-2 and the rest on another."""
    client.create_board("arena", windows=["all", "daily"], description=MARKUP)
    client.submit_many(submission("arena", f"p{number}", 601 - number) for number in range(1, 601))
    for score, node in ((500, "node-1"), (300, "node-2"), (0, "node-3")):
        split(client, "arena", score, node)
    return "arena"


def test_bands_are_drawn_over_their_scores_in_the_colours_of_their_nodes(page, service, arena):
    assert f"the console at {service.url}/console/" in service.output()
    page.goto(f"{service.url}/#board=arena")
    expect(page.locator("#health")).to_have_text("Serving")
    expect(page.locator("#nodes tbody tr")).to_have_text([re.compile(f"node-{number}up") for number in (1, 2, 3)])
    expect(page.locator("#moves")).to_contain_text("Nothing is moving")
    expect(page.locator("#bands tbody tr").nth(1).locator("td")).to_contain_text(["node-2pinned", "200", "500", "301"])
    for node, counted, inside in (("node-1", 100, 550), ("node-2", 200, 400), ("node-3", 300, 100)):
        ribbon = page.locator(".band", has_text=f"{node} · {counted}").locator(".ribbon")
        bar = page.locator(".bin", has_text=f"10 players from {inside},").locator(".bar")
        over, under = ribbon.bounding_box(), bar.bounding_box()
        assert over["x"] < under["x"] < over["x"] + over["width"]
        dot = page.locator("#nodes .node", has_text=node)
        colours = {
            one.evaluate("one => getComputedStyle(one).getPropertyValue('--colour')") for one in (ribbon, bar, dot)
        }
        assert len(colours) == 1
    page.get_by_label("Player id").fill("p150")
    page.keyboard.press("Enter")
    expect(page.locator(".standing")).to_have_text("#150 of 600 · top 25%")
    expect(page.locator("#found .who")).to_have_text([f"p{number}" for number in range(148, 153)])
    marker = page.locator(".marker line").bounding_box()
    assert abs(marker["x"] - page.locator(".bin", has_text="from 450,").bounding_box()["x"]) < 5
    look(page, "bands")
    page.get_by_label("Player id").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("nobody has no score in this ladder")


def test_the_top_is_live_and_follows_the_board_period_and_segment(page, service, client, arena):
    client.create_board("cup", windows=["season"], order="asc", decimals=2, public=True)
    client.submit("cup", "old", 2**63 - 1)
    client.close_season("cup", "S1", skip_grace=True)
    page.goto(f"{service.url}/console/")
    page.get_by_label("Board").select_option("cup")
    expect(page.locator("#top")).to_contain_text("No scores here yet")
    client.submit("cup", "ann", 6125, segments=["region:eu"])
    client.submit("cup", "bob", 5980)
    expect(page.locator("#top li")).to_have_text(["1bob59.80", "2ann61.25"])
    page.reload()
    page.locator("#segment").select_option(label="region:eu (1 player)")
    expect(page.locator("#top li")).to_have_text(["1ann61.25"])
    page.go_back()
    page.get_by_label("Period").select_option("period=S1")
    page.reload()
    expect(page.locator("#top li")).to_have_text(["1old92,233,720,368,547,758.07"])
    expect(page.locator(".bar")).to_have_count(1)
    look(page, "season")
    page.goto(f"{service.url}/console/#board=absent")
    expect(page.locator(".notice")).to_have_text("No board is named absent.")


def test_markup_stays_text(page, service, client, new_board):
    board, player = new_board(description=MARKUP, order=["desc", "asc"]), f"{MARKUP}/../?#"
    client.submit(board, player, 7, subscores=[3], metadata=MARKUP)
    client.set_name(player, f"\u202e{MARKUP}")
    page.goto(f"{service.url}/console/#board={board}")
    page.locator("#top a").click()
    expect(page.locator("#found bdi")).to_have_text([f"\u202e{MARKUP}", player, MARKUP])
    expect(page.locator("#about bdi")).to_have_text(MARKUP)
    look(page, "markup")
    client.submit(board, player, 8, subscores=[3], event_id=MARKUP, suspect=MARKUP)
    client.hide(player, reason=MARKUP)
    page.get_by_text("Open the player's page").click()
    expect(page.locator("#person .notice bdi").last).to_have_text(MARKUP)
    expect(page.locator("#held bdi")).to_have_text([player, MARKUP, MARKUP, "local"])
    expect(page.locator("#history .reason")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("main img, main b")).to_have_count(0)
    client.unhide(player)
    page.goto(f"{service.url}/console/#board=<b>x</b>&period=<b>y</b>")
    expect(page.locator("#page .notice")).to_be_visible()
    expect(page.locator("main img, main b")).to_have_count(0)


def test_a_real_move_is_shown_while_it_lasts(page, tmp_path):
    """One move may fall between two reads, so the keys go to and fro until one is seen."""
    seen = threading.Event()

    def shuttle():
        for node in takewhile(lambda _: not seen.is_set(), cycle(["node-1", "node-2"])):
            split(client, "laps", 0, node)

    with Up(tmp_path, "--shards", 2) as up, Client(up.address, token="") as client, ThreadPoolExecutor() as pool:
        client.create_board("laps")
        client.submit_many(submission("laps", f"p{number}", number) for number in range(1, 20_001))
        page.goto(f"{up.url}/console/#board=laps")
        moving = pool.submit(shuttle)
        try:
            way = re.compile("node-1 → node-2|node-2 → node-1")
            expect(page.locator("#moves")).to_contain_text(way)
            expect(page.locator(".unsettled title")).to_contain_text(way)
            expect(page.locator("#bands")).to_contain_text("moving to node-")
        finally:
            seen.set()
        moving.result()
        expect(page.locator("#moves")).to_contain_text("Nothing is moving")
        expect(page.locator(".unsettled")).to_have_count(0)


def test_many_troubles_at_once_are_shown(page, service, arena):
    """No real cluster holds still in this state, so the router's own replies are edited on their way."""

    def edit(name, change):
        def answer(route):
            change(reply := route.fetch().json())
            route.fulfill(json=reply)

        page.route(re.compile(f"/console/{name}"), answer)

    def in_trouble(status):
        status |= {"serving": False, "problems": ["bands that are loading: 1"], "paused": True, "ladders_moving": 3}
        status |= {"ladders_loading": 1, "loading_keys": "120", "loading_keys_total": "300"}
        status["nodes"][1] |= {"state": "NODE_STATE_DRAINING", "keys": "200", "slots": 7, "slots_serving": 7}
        status["nodes"][2]["state"] = "NODE_STATE_DOWN"

    def moving(reply):
        reply["bands"][1]["moving_to"] = "node-1"
        reply["bands"][2] = {"node": "node-1", "loading": True, "reads_per_s": 0, "writes_per_s": 0}

    edit("status", in_trouble)
    edit("bands", moving)
    page.emulate_media(color_scheme="dark")
    page.goto(f"{service.url}/console/#board=arena")
    expect(page.locator("#health")).to_have_text("Not all serving")
    expect(page.locator("#alerts")).to_have_text("bands that are loading: 1")
    expect(page.locator("#moves li")).to_have_text(
        [
            "node-2 → node-1: keys of this ladder",
            "Moving keys of 2 other ladders",
            "Loading 1 ladder: 120 of 300 keys or more",
            "node-2 is draining: 200 keys and 7 slots left",
        ]
    )
    expect(page.locator(".unsettled text")).to_have_text(["node-2 → node-1 · 200", "node-1 · unknown"])
    look(page, "trouble")

    def handing_over(status):
        status |= {"serving": False, "problems": ["2 of 256 slots are not served"]}
        status["nodes"][0] |= {"state": "NODE_STATE_LOADING", "slots": 12, "slots_serving": 10}

    edit("status", handing_over)
    expect(page.locator("#health .warn")).to_have_text("Loading")
    expect(page.locator("#alerts .warn")).to_have_text("2 of 256 slots are not served")
    expect(page.locator("#moves")).to_contain_text("node-1 is loading 2 slots")

    def and_one_silent(status):
        handing_over(status)
        status["nodes"][1]["state"] = "NODE_STATE_UNREACHABLE"

    edit("status", and_one_silent)
    expect(page.locator("#health .bad")).to_have_text("Not all serving")
    page.unroute_all(behavior="ignoreErrors")


def test_an_empty_service_a_lost_redis_and_a_lost_router(page, tmp_path):
    with Up(tmp_path, "--shards", 2) as up, Client(up.address, token="") as client:
        page.goto(up.url)
        expect(page.locator("#page")).to_contain_text("There are no boards yet")
        look(page, "empty")
        client.create_board("first")
        client.submit("first", "ann", 1)
        page.reload()
        expect(page.locator("#top li")).to_have_text(["1ann1"])
        redis = up.redis_pids()[1]
        os.kill(redis, signal.SIGSTOP)
        try:
            expect(page.locator("#nodes tbody tr").nth(1)).to_contain_text(re.compile("unreachable|down"))
            expect(page.locator("#alerts")).to_contain_text("node-2")
        finally:
            os.kill(redis, signal.SIGCONT)
        up.kill()
        expect(page.locator("#health")).to_have_text("No answer")
        expect(page.locator("#top .stale li")).to_have_text(["1ann1"])
        look(page, "lost")


@pytest.mark.parametrize("ties", ["first", "shared", "random"])
@pytest.mark.parametrize("order", [["desc"], ["asc"], ["desc", "asc"], ["asc", "desc", "asc"]], ids="-".join)
def test_the_histogram_counts_what_a_sorted_list_does(service, client, new_board, order, ties):
    chance, ends = random.Random(1), [-(2**63), 2**63 - 1]
    for scores in ([*ends, *(chance.randint(-150, 250) for _ in range(250))], [*ends, 0], ends[:1], [7] * 5):
        board = new_board(order=order, decimals=1, ties=ties)
        client.submit_many(
            submission(board, f"p{number}", score, subscores=chance.choices([*ends, 0], k=len(order) - 1))
            for number, score in enumerate(scores)
        )
        reply = fetch(service.url, "/console/histogram", board=board).json
        edges = [int(edge.replace(".", "")) for edge in reply["edges"]]
        wanted = Counter(bisect_right(edges, score) for score in scores)
        assert reply["counts"] == [wanted[index] for index in range(len(edges) + 1)]
        assert len(edges) <= 81
        if len(scores) > 200:
            assert parse_score(reply["edges"][-1], 1) < 300, "one wild score flattened the rest"


def test_the_wheel_has_the_page(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    [wheel] = tmp_path.glob("*.whl")
    packed = {Path(name).name for name in zipfile.ZipFile(wheel).namelist() if "/console/static/" in name}
    assert packed == {path.removeprefix(files.PATH) or "index.html" for path in files.by_path()}


def test_a_board_of_times_is_shown_as_clocks(page, service, client):
    client.create_board("sprint", order="asc", decimals=3, format="time")
    client.submit_many(submission("sprint", f"p{number}", 67_075 + number * number * 7) for number in range(300))
    page.goto(f"{service.url}/#board=sprint")
    expect(page.locator(".entries li").first).to_contain_text("1:07.075")
    expect(page.locator("#bands tbody tr").first).to_contain_text("1:07.075")
    expect(page.locator(".bin", has_text="from 2:00.000, under 2:10.000")).to_have_count(1)
    look(page, "times")


def test_a_league_shows_a_group_and_a_tournament_its_state(page, service, client):
    client.create_board("duel", windows="season", leagues=["low", "mid", "high"], promote=1, demote=1, max_attempts=5)
    for _ in range(2):
        client.submit_many(submission("duel", f"p{number}", number) for number in range(40))
        client.close_season("duel", client.periods("duel")[0].name, skip_grace=True)
    page.goto(f"{service.url}/console/#board=duel&period=S2")
    winner = client.top("duel", period="S2").entries[0]
    page.locator("#top a").first.click()
    group = client.league("duel", winner.player, period="S2")
    expect(page.locator(".standing")).to_have_text(f"#1 of {group.total} in mid")
    expect(page.locator("#found li").first).to_contain_text("▲ up")
    expect(page.locator("#histogram")).to_contain_text("Ranks are within groups")
    look(page, "league")
    page.get_by_label("Period").select_option("")
    expect(page.locator("#found")).to_contain_text("is in high, and has no score in this period")
    expect(page.locator("#round")).to_contain_text("has not joined, and has 5 attempts left")

    client.create_board("weekend", schedule="0 0 29 2 *", duration=timedelta(seconds=1), max_entrants=9)
    client.join("weekend", "ann", period="next")
    page.goto(f"{service.url}/console/#board=weekend")
    expect(page.locator("#round")).to_contain_text(re.compile("upcoming.*1 entrant of at most 9.*-02-29 00:00 UTC"))
    expect(page.locator("#page")).to_contain_text("No round is running")
    look(page, "tournament")
