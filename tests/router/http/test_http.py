from datetime import timedelta
from functools import partial

import jsonschema
import pytest

from rankband_cli.failures import CommandError
from rankband_cli.running.options import choose_http_port
from rankband_core.errors import STATUS
from rankband_router.http import errors
from rankband_router.http.routes import ROUTES
from tests.harness.web import fetch

CORS = "Access-Control-Allow-Origin"


@pytest.fixture
def get(service):
    return partial(fetch, service.url)


def test_scores_are_exact_decimal_strings_as_in_the_cli(get, client, new_board, cli):
    board = new_board(order=["desc", "asc"], decimals=[2, 0])
    client.submit(board, "ann", 2**63 - 1, subscores=[-(2**53) - 1], metadata="<b>")
    client.set_name("ann", None)
    reply = get(f"/v1/boards/{board}/top", details="true")
    [entry] = reply.json["entries"]
    assert (entry["score"], entry["subscores"]) == ("92233720368547758.07", ["-9007199254740993"])
    assert (reply.headers["Content-Type"], reply.headers["X-Content-Type-Options"]) == ("application/json", "nosniff")
    assert reply.json == reply._replace(body=cli("top", board, "--details", "--json").stdout).json


def test_any_player_id_can_be_asked_for(get, client, new_board):
    board, ids = new_board(), ["a/b", "..", ".", "100%", "%2F", "a+b c", "x&y=z#?", "名前", "\0\r\n", "a,b", "null"]
    for score, player in enumerate(ids):
        client.submit(board, player, score)
        found = get(f"/v1/boards/{board}/rank", player=player).json
        assert (found["player"], found["score"]) == (player, str(score))
    friends = get(f"/v1/boards/{board}/friends", player=ids[0], friend=ids[1:]).json["entries"]
    assert [entry["player"] for entry in friends] == ids[::-1]


def test_pages_follow_their_tokens(get, nine):
    first = get(f"/v1/boards/{nine}/top", n=4).json
    second = get(f"/v1/boards/{nine}/top", n=4, page=first["next"]).json
    assert [entry["rank"] for entry in first["entries"] + second["entries"]] == list(range(1, 9))
    assert get(f"/v1/boards/{nine}/rank-for-score", score="97").json["rank"] == 4


def test_an_etag_holds_until_the_answer_changes(get, client, nine):
    path = f"/v1/boards/{nine}/top"
    etag = get(path).headers["ETag"]
    for sent in (etag, f'"other", W/{etag}'):
        reply = get(path, headers={"If-None-Match": sent})
        assert (reply.status, reply.body, reply.headers["ETag"]) == (304, b"", etag)
    head = get(path, "HEAD")
    assert (head.status, head.body, head.headers["ETag"]) == (200, b"", etag)
    client.submit(nine, "new", 100)
    assert get(path, headers={"If-None-Match": etag}).json["entries"][0]["player"] == "new"


def test_only_a_public_board_is_shared_or_open_to_other_origins(get, client, nine):
    def sharing(path, method="GET", **query):
        headers = get(path, method, {"Origin": "https://game.example"}, **query).headers
        return headers["Cache-Control"], headers[CORS]

    at = f"/v1/boards/{nine}"
    assert sharing(at) == sharing(f"{at}/top") == sharing(f"{at}/rank", player="p1") == ("private, no-cache", None)
    assert sharing(f"{at}/top", "OPTIONS") == sharing(f"{at}/top", n=0) == ("no-store", None)

    client.update_board(nine, public=True)
    assert sharing(f"{at}/top") == ("public, max-age=10, stale-if-error=86400", "*")
    for personal in ("rank", "around", "friends"):
        assert sharing(f"{at}/{personal}", player="p1") == ("private, no-cache", "*")
    assert sharing(f"{at}/top", "OPTIONS") == sharing(f"{at}/top", n=0) == ("no-store", "*")
    assert sharing("/v1/boards") == sharing("/v1/profile", player="nobody") == ("private, no-cache", None)

    client.update_board(nine, cache=timedelta(seconds=1))
    assert sharing(f"{at}/top") == ("public, max-age=1, stale-if-error=86400", "*")
    client.update_board(nine, public=False)
    assert sharing(f"{at}/top") == ("private, no-cache", None)


def test_errors_are_json_with_a_reason(get, nine):
    at = f"/v1/boards/{nine}"
    for query in (
        "n=0",
        "n=2001",
        "n=x",
        "n=1&n=2",
        "segement=a",
        "window=hourly",
        "page=x",
        "period=%FF",
        "details=2",
    ):
        assert get(f"{at}/top?{query}").failure == (400, "INVALID_FIELD"), query
    for path in ("rank", "rank?player=", "rank?player=" + "x" * 129, "rank-for-score?score=1.5"):
        assert get(f"{at}/{path}").failure == (400, "INVALID_FIELD"), path
    assert get("/v1/boards/a%0d%0ab/top").failure == (400, "INVALID_FIELD")
    assert get("/v1/boards/absent/top").failure == (404, "BOARD_NOT_FOUND")
    for path in ("rank", "around"):
        assert get(f"{at}/{path}", player="nobody").failure == (404, "PLAYER_NOT_RANKED")
    assert get(f"{at}/top/").failure == (404, "PATH_NOT_FOUND")
    assert get(f"{at}/top", "POST").failure == (405, "READ_ONLY")
    assert set(STATUS.values()) <= set(errors.STATUS)


def test_a_request_has_a_size_limit(get):
    assert get("/v1/boards", headers={"X-Padding": "x" * 65_000}).status == 200
    assert get("/v1/boards", headers={"X-Padding": "x" * 65_536}).status == 431


def test_on_loopback_only_a_loopback_host_is_answered(get):
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:7421", "[::1]:7421"):
        assert get("/v1/boards", headers={"Host": host}).status == 200
    for host in ("game.example", "127.0.0.1.game.example", "localhost.game.example:7421", "0.0.0.0"):
        for path in ("/v1/boards", "/openapi.json"):
            assert get(path, headers={"Host": host}).failure == (403, "HOST_NOT_ALLOWED")
    assert get("/v1/boards", headers={"Host": ""}).status == 400


def test_openapi_describes_every_route_and_its_real_replies(get, client, new_board):
    board = new_board(order=["desc", "asc"], decimals=1, windows=["daily", "all"])
    for player in ("api-1", "api-2"):
        client.submit(board, player, 5, metadata="m", segments=["region:eu"])
    client.set_name("api-1", "One")
    description = get("/openapi.json").json
    reads = {path: item for path, item in description["paths"].items() if "get" in item}
    assert reads.keys() - {route.path for route in ROUTES} == {"/v1/boards/{board}/watch"}
    for schema in description["components"]["schemas"].values():
        schema["additionalProperties"] = False  # So a field that is not described fails.
    values = {"player": "api-1", "friend": "api-2", "score": "1.5", "details": "true", "segment": "region:eu"}
    values |= {"window": "daily", "precision": "exact"}

    def check(reply, response):
        schema = response["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json, schema | {"components": description["components"]})

    for template, item in reads.items():
        if template.endswith(("/watch", "/standings", "/league")):  # Other tests check these.
            continue
        path, responses = template.format(board=board), item["get"]["responses"]
        parameters = [parameter for parameter in item["get"]["parameters"] if parameter["in"] == "query"]
        every = {one["name"]: values.get(one["name"], one["schema"].get("default")) for one in parameters}
        for query in (every, {one["name"]: every[one["name"]] for one in parameters if one["required"]}):
            reply = get(path, **query)
            assert reply.status == 200, reply.body
            check(reply, responses["200"])
        check(get(path, unknown=1), responses["default"])


def test_the_default_port_goes_with_the_default_grpc_port():
    assert [choose_http_port(None, 7420), choose_http_port(None, 7500), choose_http_port(80, 7500)] == [7421, 0, 80]
    with pytest.raises(CommandError, match="cannot share"):
        choose_http_port(7420, 7420)
