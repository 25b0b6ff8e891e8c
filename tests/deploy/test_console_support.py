"""Support's work in the console: the quarantine, a player's page, and the changes that they offer."""

import re

import pytest
from playwright.sync_api import expect

from rankband import submission
from tests.deploy.browser import MARKUP, confirm, find, look, sign_in, visit
from tests.harness.tokens import token
from tests.harness.web import post


@pytest.fixture
def admin(secured):
    return secured.admin


@pytest.fixture
def desk(page, secured):
    """Opens the console on the API port, signed in as sue of support."""

    def open_at(boards=None, **choices):
        visit(page, f"http://{secured.address}", **choices)
        sign_in(page, token("support", "sue", boards=boards))

    return open_at


def latest(admin, player):
    change = next(admin.history(player))
    return change.action, change.caller, change.reason


def test_the_quarantine_is_worked_through_by_keyboard(page, desk, admin, board_name):
    admin.create_board(board_name, decimals=2, max_score=10_000)
    admin.submit(board_name, "q-ann", 99_950, event_id="m1", segments=["region:eu"], metadata="replay 7")
    admin.submit(board_name, "q-bob", 5_000, suspect=MARKUP)
    desk(view="quarantine", board=board_name)
    rows = page.locator("#queue li")
    expect(rows).to_contain_text([f"999.50 by q-ann on {board_name}", MARKUP])
    look(page, "queue")
    rows.first.get_by_text("Approve").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_have_text(f"Approve 999.50 by q-ann on {board_name}?")
    expect(page.get_by_label("Reason")).to_be_focused()
    confirm(page, "  ")
    page.keyboard.press("Escape")
    expect(rows.first.get_by_text("Approve")).to_be_focused()
    page.keyboard.press("Enter")
    confirm(page, "Saw the replay")
    expect(page.locator("#outcome")).to_contain_text("Approved 999.50 by q-ann")
    expect(rows).to_have_count(1)
    assert latest(admin, "q-ann") == ("approve", "sue", "Saw the replay")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#question")).to_contain_text("Reject 50.00 by q-bob")
    confirm(page, MARKUP)
    expect(page.locator("#queue")).to_contain_text("No score is held")
    assert latest(admin, "q-bob") == ("reject", "sue", MARKUP)
    assert [(entry.player, entry.score) for entry in admin.top(board_name).entries] == [("q-ann", 99_950)]
    page.writes = ["ApproveScore", "RejectScore"]


def test_a_players_page_hides_unhides_and_voids(page, desk, admin, board_name):
    admin.create_board(board_name, operator="add", windows=["all", "season"])
    admin.submit(board_name, "rival", 500)
    admin.set_name("eve", "Eve Online")
    for event, score in (("m1", 10), ("m2", 9_000), ("m3", 5)):
        admin.submit(board_name, "eve", score, event_id=event)
    admin.submit(board_name, "eve", 77, suspect="Too quick")
    desk(view="player")
    find(page, "eve ")
    expect(page.locator("#person .heading")).to_have_text("Eve Onlineevenot hidden1 score heldHide")
    expect(page.locator("#ranks li")).to_have_text([re.compile(f"#1{board_name}.*2 players9,015")] * 2)
    expect(page.locator("#held")).to_contain_text("Too quick")
    expect(page.locator("#history .summary .badge")).to_have_text(["hold", *["submit"] * 3, "rename"])
    look(page, "player")

    page.locator("#history li", has_text="event m2").get_by_text("Void").click()
    expect(page.locator("#consequences li")).to_have_text(["all time: 9,015 → 15", "S1: 9,015 → 15"])
    assert admin.top(board_name).entries[0].score == 9_015
    look(page, "void")
    confirm(page, "Exploit")
    expect(page.locator("#ranks .rank")).to_have_text(["#2", "#2"])
    expect(page.locator("#history li", has_text="voided")).to_contain_text("event m2")
    assert latest(admin, "eve") == ("void", "sue", "Exploit")

    page.get_by_role("button", name="Hide").click()
    confirm(page, "Aimbot")
    expect(page.locator("#person .notice")).to_have_text(re.compile("Hidden by sue since .* UTC: Aimbot"))
    expect(page.locator("#ranks")).to_contain_text("A hidden player has no rank")
    assert admin.top(board_name).total == 1
    page.emulate_media(color_scheme="dark")
    look(page, "hidden")
    admin.close_season(board_name, "S1", skip_grace=True)
    page.get_by_role("button", name="Unhide").click()
    confirm(page, "Appeal upheld")
    expect(page.locator("#outcome")).to_contain_text(f"S1 of {board_name} is now at revision 2")
    assert latest(admin, "eve") == ("unhide", "sue", "Appeal upheld")
    page.locator("#ranks a").click()
    expect(page.locator(".standing")).to_contain_text("#2 of 2")
    page.writes = ["VoidEvent", "HidePlayer", "UnhidePlayer"]


def test_a_lost_reply_and_a_colleagues_verdict_are_told_in_the_dialog(page, desk, admin, board_name):
    admin.create_board(board_name, operator="add")
    _, second = (admin.submit(board_name, "lee", score, suspect="Odd").held.id for score in (40, 2))
    desk(view="player", player="lee")

    def lose_reply(route):
        route.fetch()
        route.abort()

    page.route("**/ApproveScore", lose_reply, times=1)
    page.locator("#held").get_by_text("Approve").first.click()
    confirm(page, "Fine")
    expect(page.locator("#failure")).to_contain_text("may have taken effect, and is safe to repeat")
    page.locator("#proceed").click()
    expect(page.locator("#outcome")).to_contain_text("It had been approved before")
    expect(page.locator("#held li")).to_have_count(1)
    page.locator("#held").get_by_text("Approve").click()
    admin.reject(board_name, "lee", second)
    confirm(page, "Fine")
    expect(page.locator("#failure .bad")).to_be_visible()
    assert admin.top(board_name).entries[0].score == 40
    page.writes = ["ApproveScore"] * 3


def test_long_queues_histories_and_profiles_have_pages(page, desk, admin, board_name):
    admin.create_board(board_name)
    admin.submit_many(submission(board_name, "max", number, suspect="Odd") for number in range(1, 31))
    admin.submit_many(submission(board_name, "max", 1, segments=[f"map:{number}"]) for number in range(26))
    desk(view="player", player="max")
    for card, onward, counts in (("#ranks", "Next", [25, 2]), ("#history", "Earlier", [25, 25, 6])):
        for count in counts[:-1]:
            expect(page.locator(f"{card} ol > li")).to_have_count(count)
            before = page.locator(f"{card} ol > li").first.get_attribute("data-key")
            page.locator(card).get_by_role("link", name=onward).click()
            expect(page.locator(f"{card} ol > li").first).not_to_have_attribute("data-key", before)
        expect(page.locator(f"{card} ol > li")).to_have_count(counts[-1])
    page.get_by_text("See all of them").click()
    expect(page.locator("#queue .score")).to_have_text([str(number) for number in range(1, 26)])
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#queue .score")).to_have_text([str(number) for number in range(26, 31)])


def test_a_merge_links_the_two_players(page, desk, admin, board_name):
    admin.create_board(board_name)
    admin.submit(board_name, "guest-7", 30)
    admin.merge("guest-7", "gus")
    desk(view="player", player="guest-7")
    expect(page.locator("#history .summary").first).to_contain_text("into gus")
    page.get_by_role("link", name="gus").click()
    expect(page.locator("#history .summary").first).to_contain_text("from guest-7")
    expect(page.locator("#ranks .score")).to_have_text(["30"])


def test_a_token_for_some_boards_sees_only_those_and_cannot_hide(page, desk, admin, board_name):
    for board in (board_name, f"{board_name}-other"):
        admin.create_board(board)
        admin.submit(board, "kim", 1)
        admin.submit(board, "kim", 2, suspect="Odd")
    desk(boards=[board_name], view="quarantine")
    expect(page.locator("#queue .summary")).to_have_text([f"2 by kim on {board_name}"])
    page.get_by_role("link", name="kim").click()
    expect(page.locator("#person")).to_contain_text("not hidden")
    expect(page.locator("#ranks li")).to_have_count(1)
    expect(page.locator("[data-action]")).to_have_text(["Approve", "Reject", "Void"])
    expect(page.locator("main")).not_to_contain_text("-other")


def test_it_only_reads_on_the_http_port_or_with_auth_off(page, secured, service, client, board_name):
    for writer, url in ((secured.admin, secured.url), (client, f"http://{service.address}")):
        writer.create_board(board_name)
        writer.submit(board_name, "rod", 1)
        writer.submit(board_name, "rod", 2, suspect="Odd")
        visit(page, url, view="player", player="rod")
        if writer is secured.admin:
            sign_in(page, token("admin"))
        expect(page.locator("#history ol > li")).to_have_count(2)
        expect(page.locator("#held li")).to_have_count(1)
        expect(page.locator("#person")).to_contain_text(re.compile("not hidden.*This console only reads"))
        expect(page.locator("[data-action]")).to_have_count(0)
    hide = "/rankband.v1.ModerationService/HidePlayer"
    assert post(secured.url, hide, {"player": "rod"}, authorization=f"Bearer {token('admin')}").status == 404
