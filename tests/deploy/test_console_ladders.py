"""Choosing a ladder in the console, paging through it and finding a player."""

import re

from playwright.sync_api import expect

from rankband import submission
from tests.deploy.browser import PHONE, find, look, visit

UUID = "123e4567-e89b-12d3-a456-426614174000"


def test_a_lookup_is_in_the_address(page, service, nine):
    visit(page, service.url, board=nine)
    find(page, "p4")
    expect(page.locator(".standing")).to_contain_text("#4 of 9")
    page.locator("#top a", has_text="p7").click()
    expect(page.locator(".standing")).to_contain_text("#7 of 9")
    page.go_back()
    expect(page.get_by_label("Player id")).to_have_value("p4")
    page.reload()
    expect(page.locator(".standing")).to_contain_text("#4 of 9")
    expect(page.get_by_label("Player id")).to_have_value("p4")


def test_stray_spaces_are_forgiven_and_real_ones_are_visible(page, service, client, new_board):
    board, players = new_board(), ["sam", " sam", "two  gaps", "one gap", "no\u200bwidth"]
    client.submit_many(submission(board, player, 9 - rank) for rank, player in enumerate(players))
    visit(page, service.url, board=board)
    for typed, rank in (("sam\u00a0 ", 1), (" sam", 2), ("two  gaps ", 3), ("one  gap", 4)):
        find(page, typed)
        expect(page.locator(".standing")).to_contain_text(f"#{rank} of 5")
        expect(page.get_by_label("Player id")).to_have_value(players[rank - 1])
    assert page.locator("#top .exact").all_inner_texts() == players
    signs = page.locator("#top .unseen").evaluate_all("all => all.map(one => [one.dataset.sign, one.offsetWidth > 4])")
    assert signs == [[sign, True] for sign in ("·", "·", "·", "U+200B")]
    visit(page, service.url, board=board, player="sam ")
    expect(page.locator("#found .empty .unseen")).to_have_count(1)
    look(page, "spaces")
    page.locator("#found .empty").get_by_role("link", name="sam").click()
    expect(page.locator(".standing")).to_contain_text("#1 of 5")


def test_every_time_has_its_zone(page, service, client, new_board):
    board = new_board(windows=["monthly"], timezone="Asia/Kolkata", max_attempts=3)
    client.submit(board, "ann", 1)
    visit(page, service.url, board=board, player="ann")
    end = re.compile(r"ntil \d+-\d+-01 00:00 Asia/Kolkata \(UTC\+05:30\)")
    expect(page.locator("#top")).to_contain_text(end)
    expect(page.locator("#round")).to_contain_text(end)
    expect(page.locator("#found")).to_contain_text(re.compile(r"Scored \S+ [\d:]+ UTC\+05:30"))


def test_long_names_are_whole_and_scores_give_way(page, service, client, new_board):
    board, name = new_board(order=["desc", "asc"]), "Wilhelmina the Magnificent of Upper Saxony"
    client.submit(board, UUID, 2**63 - 1, subscores=[-(2**63)])
    client.submit(board, "short", 123_456_789_012, subscores=[987_654_321])
    client.set_name(UUID, name)
    page.set_viewport_size(PHONE)
    visit(page, service.url, board=board, player=UUID)
    for card in ("#top", "#found"):
        row = page.locator(f"{card} li").first
        expect(row.locator(".who bdi")).to_have_text([name, UUID])
        who, score = (row.locator(part).bounding_box() for part in (".who", ".score"))
        assert who["width"] > 250 and score["y"] >= who["y"] + who["height"]
        assert row.evaluate("row => [...row.querySelectorAll('*')].every(one => one.scrollWidth <= one.clientWidth)")
    look(page, "long")


def test_a_board_with_no_global_ranking_asks_for_a_segment(page, service, client, new_board):
    board = new_board(no_global=True)
    for track in ("spa", "monza"):
        client.submit(board, f"{track}-winner", 1, segments=[f"track:{track}"])
    visit(page, service.url, board=board)
    expect(page.locator("#page")).to_contain_text("Choose a segment")
    choices = ["Choose a segment", "track:monza (1 player)", "track:spa (1 player)"]
    expect(page.locator("#segment option")).to_have_text(choices)
    expect(page.locator("#page .notice")).to_have_count(0)
    look(page, "no-global")
    page.locator("#segment").select_option("track:spa")
    expect(page.locator("#top li")).to_have_text(["1spa-winner1"])


def test_a_mistake_in_the_address_gets_one_notice_and_no_ranking(page, service, nine):
    for mistake, words in (
        (f"#board={nine}&period=soon", "period is not like 2025-06-10"),
        (f"#board={nine}&window=daily", "has no daily window"),
        (f"#board={nine}&view=rankings", "no view “rankings”"),
        (f"#board={nine}&view=ranking&from=0", "must be a rank"),
        (f"#board={nine}&segment=a:b&segment=a:c", "“segment” twice"),
        (f"?board={nine}", "go after a #"),
        (f"#board={nine}&segmnet=region:eu", "has “segmnet”"),
    ):
        page.goto(f"{service.url}/console/{mistake}")
        expect(page.locator("#page .notice")).to_contain_text([words])
        expect(page.locator("#page .notice")).to_have_count(1)
        expect(page.locator(".entries")).to_have_count(0)
    page.get_by_text("Go on without it").click()
    expect(page.locator("#top li")).to_have_count(9)


def test_focus_stays_on_a_player_who_climbs_falls_or_leaves_the_top(page, service, client, new_board):
    board = new_board(operator="set")
    client.submit_many(submission(board, f"p{number}", 100 - number) for number in range(1, 13))
    visit(page, service.url, board=board)
    held = page.locator("#top a", has_text="p5")
    held.focus()
    for score, rank in ((200, 1), (92, 8)):
        client.submit(board, "p5", score)
        expect(page.locator("#top li").nth(rank - 1)).to_have_text(f"{rank}p5{score}")
        expect(held).to_be_focused()
    client.submit(board, "p5", 0)
    expect(page.locator("#top .gone a")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".standing")).to_contain_text("#12 of 12")
    page.get_by_label("Player id").focus()
    expect(page.locator("#top li")).to_have_count(10)


def test_a_whole_ladder_is_paged_through_by_keyboard(page, service, client, new_board):
    board = new_board(ties="shared")  # so that a tie lies across each page's end
    client.submit_many(submission(board, f"p{number}", number // 7) for number in range(60))
    wanted, shown = [entry.player for entry in client.top(board, 60).entries], page.locator("#ranking .who")
    visit(page, service.url, board=board)
    page.get_by_role("link", name="Ranking").click()
    expect(shown).to_have_text(wanted[:25])
    page.get_by_role("link", name="Next").focus()
    for start in (25, 50):
        page.keyboard.press("Enter")
        expect(shown).to_have_text(wanted[start : start + 25])
    expect(page.get_by_role("link", name="Next")).to_be_disabled()
    page.reload()
    page.get_by_role("link", name="Previous").click()
    expect(shown).to_have_text(wanted[25:50])
    look(page, "ranking")
    page.get_by_label("Rank", exact=True).fill("999")
    page.keyboard.press("Enter")
    expect(page.locator("#ranking")).to_contain_text("The ladder has only 60 players")
    page.get_by_role("link", name="Last").click()
    expect(shown).to_have_text(wanted[50:])
    shown.first.click()
    expect(page.locator("#person h2")).to_have_text(wanted[50])
