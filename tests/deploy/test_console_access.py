"""What the console shows to a visitor and to each kind of token."""

import re

import pytest
from playwright.sync_api import expect

from rankband import submission
from tests.deploy.browser import PHONE, find, look, sign_in, visit
from tests.harness.tokens import token
from tests.harness.web import fetch


def test_a_visitor_on_a_phone_gets_the_top_first_and_can_open_a_row(page, secured, board_name):
    secured.admin.create_board(board_name, public=True, segments=["region:eu", "track:*"], description="Weekly kills")
    secured.admin.submit_many(submission(board_name, f"p{n}", 200 - n, metadata=f"car {n}") for n in range(1, 121))
    secured.admin.submit(board_name, "p9", 5, segments=["track:spa"])
    page.set_viewport_size(PHONE)
    visit(page, secured.url, board=board_name)
    expect(page.locator("#top li").nth(7)).to_be_in_viewport()
    expect(page.locator(".card:visible")).to_have_count(1)
    page.locator("#top a").nth(1).click()
    expect(page.locator("#top").get_by_text("car 2")).to_be_in_viewport()
    look(page, "visitor")
    page.locator("#top a").nth(1).click()
    expect(page.locator("#top")).not_to_contain_text("car 2")
    expect(page.locator("#segment option")).to_have_text(["Global", "region:eu", "Another segment…"])
    page.locator("#segment").select_option(label="Another segment…")
    page.get_by_label("Segment's name").fill("track:spa")
    page.keyboard.press("Enter")
    expect(page.locator("#top li")).to_have_text(["1p95"])
    visit(page, secured.url, board=board_name, view="ranking", **{"from": 76})
    expect(page.locator("#ranking li").last).to_have_text("100p100100")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#ranking")).to_contain_text("Only the top 100 is public")


def test_a_tap_on_a_phone_brings_the_players_place_into_view(page, service, client, new_board):
    board = new_board()
    client.submit_many(submission(board, f"p{number}", 100 - number) for number in range(1, 13))
    page.set_viewport_size(PHONE)
    visit(page, service.url, board=board)
    page.locator("#top a").nth(2).click()
    expect(page.locator(".standing")).to_contain_text("#3 of 12")
    expect(page.locator(".standing")).to_be_in_viewport(ratio=1)


def test_the_public_top_comes_back(page, secured, board_name):
    secured.admin.create_board(board_name, public=True)
    secured.admin.submit(board_name, "ann", 1)
    visit(page, secured.url, board=board_name)
    top = page.locator("#top li")
    expect(top).to_have_text(["1ann1"])
    secured.admin.update_board(board_name, public=False)
    expect(top).to_have_count(0)
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
    look(page, "private")
    secured.admin.update_board(board_name, public=True)
    expect(top).to_have_text(["1ann1"])
    expect(page.get_by_label("Token")).to_be_hidden()

    sign_in(page, token("admin"))
    expect(page.locator("#nodes")).to_contain_text("node-1")
    # To the router this is the token running out, and the test need not race a clock.
    page.evaluate("text => sessionStorage.setItem('rankband-token', text)", token("admin", lifetime_s=-1))
    expect(page.locator("#alerts")).to_have_text("The token has expired. You are signed out.")
    expect(top).to_have_text(["1ann1"])
    expect(page.locator("#nodes")).to_have_count(0)


def test_a_token_is_taken_however_it_was_copied_and_kept_until_signing_out(page, secured):
    visit(page, secured.url, board="shut")
    sign_in(page, "пароль")
    expect(page.locator("#alerts")).to_contain_text("That is not a token")
    for copied in ("Bearer {}", " authorization: bearer {} ", '"Authorization: Bearer {}"', "'{}'"):
        sign_in(page, copied.format(token("admin", "alice")))
        expect(page.locator("#top")).to_contain_text("shut-winner")
        page.reload()
        expect(page.locator("#account")).to_contain_text("alice")
        expect(page.locator("#health")).to_contain_text("Serving")
        page.get_by_text("Sign out").click()
        expect(page.locator("main")).not_to_contain_text(re.compile("shut-winner|node-1"))


def test_a_player_sees_their_boards_and_rank(page, secured):
    secured.admin.submit("shut", "pat", 0, segments=["region:eu"])
    visit(page, secured.url)
    sign_in(page, token("player", "pat"))
    expect(page.locator(".standing")).to_contain_text("#2 of 2")
    expect(page.locator("#board option")).to_have_text(["shut"])
    expect(page.locator("#nodes")).to_contain_text("needs an admin token")
    expect(page.locator(".notice, #sign-in:visible")).to_have_count(0)
    look(page, "player-token")
    page.locator("#segment").select_option("region:eu")
    expect(page.locator(".standing")).to_contain_text("#1 of 1")
    page.get_by_role("link", name="Player", exact=True).click()
    expect(page.locator("#ranks .rank")).to_have_text(["#2", "#1"])
    expect(page.locator("#history")).to_contain_text("needs a support token")


def test_a_service_token_sees_its_boards_and_is_told_of_others(page, secured):
    visit(page, secured.url, board="open")
    sign_in(page, token("service", boards=["shut"]))
    expect(page.locator(".notice")).to_have_text("This token is not for the board open. It is for shut.")
    page.get_by_label("Board").select_option("shut")
    find(page, "shut-winner")
    expect(page.locator(".standing")).to_contain_text("#1 of")
    expect(page.locator(".bar").first).to_be_visible()
    for card in ("#nodes", "#moves", "#bands"):
        expect(page.locator(card)).to_contain_text("needs an admin token")
    expect(page.locator(".notice, #sign-in:visible")).to_have_count(0)
    expect(page.locator("#tabs a")).to_have_text(["Overview", "Ranking", "Player"])


CALLERS = [
    {},
    *({"Authorization": f"Bearer {token(scope)}"} for scope in ("player", "service", "server", "support", "admin")),
    {"Authorization": f"Bearer {token('support', boards=['shut'])}"},
]


@pytest.mark.parametrize(
    ("path", "statuses"),
    [
        ("status", [401, 403, 403, 403, 403, 200, 403]),
        ("bands?board=open", [401, 403, 403, 403, 403, 200, 403]),
        ("board?board=open", [200, 200, 200, 200, 200, 200, 403]),
        ("board?board=shut", [401, 200, 200, 200, 200, 200, 200]),
        ("histogram?board=open", [401, 403, 200, 200, 200, 200, 403]),
        ("histogram?board=shut", [401, 403, 200, 200, 200, 200, 200]),
        ("history?player=someone", [401, 403, 403, 403, 200, 200, 200]),
        ("hidden?player=someone", [401, 403, 403, 403, 200, 200, 200]),
        ("held?board=open", [401, 403, 403, 403, 200, 200, 403]),
        ("void-preview?board=open&player=someone&event_id=none", [401, 403, 403, 403, 404, 404, 403]),
    ],
)
def test_the_consoles_own_reads_pass_the_gate(secured, path, statuses):
    for url in (secured.url, secured.address):
        assert [fetch(url, f"/console/{path}", headers=one).status for one in CALLERS] == statuses


def test_the_page_is_told_what_each_token_may_do(secured):
    told = [" ".join(fetch(secured.url, "/console/session", headers=one).json["may"]) for one in CALLERS]
    assert told == ["", "", *["ladders"] * 2, "ladders support hide", "ladders support hide cluster", "ladders support"]


def test_its_paths_only_read_and_are_closed_to_other_origins(service, new_board):
    board = new_board(public=True)
    reads = ("status", "session", "held", "history?player=a", f"bands?board={board}", f"histogram?board={board}")
    for url in (service.url, service.address):
        for path in ("", "console.js", *reads):
            reply = fetch(url, f"/console/{path}")
            assert (reply.status, reply.headers["cache-control"]) == (200, "private, no-cache")
            assert "access-control-allow-origin" not in reply.headers
            assert fetch(url, f"/console/{path}", "POST").failure == (405, "READ_ONLY")
        policy = fetch(url, "/console/").headers["content-security-policy"]
        assert set(re.findall(r"'[^']+'|\*|\w+:", policy)) == {"'none'", "'self'", "'script'"}
        assert fetch(url, "/console/../files.py").failure == (404, "PATH_NOT_FOUND")
