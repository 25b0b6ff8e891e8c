"""Scores and Connect calls on the API port."""

import gzip
import json
from base64 import b64decode, b64encode
from functools import partial

import pytest
from google.protobuf.json_format import MessageToJson
from google.rpc.error_details_pb2 import ErrorInfo

from rankband.v1 import admin_pb2
from rankband_router.codec import proto_json
from rankband_router.http.json_call import BODY_BYTES_MAX
from tests.harness.web import check_described, fetch, post

SCORES = "/v1/boards/{board}/scores"
LEADERBOARD, ADMIN = "/rankband.v1.LeaderboardService/", "/rankband.v1.AdminService/"


@pytest.fixture
def submit(address):
    def submit(board, body, **headers):
        reply = post(address, SCORES.format(board=board), body, **headers)
        check_described(address, reply.json, SCORES, "post", "200" if reply.status == 200 else "default")
        return reply

    return submit


@pytest.fixture
def connect(address):
    def connect(path, body, **headers):
        reply = post(address, path, body, **headers)
        check_described(address, reply.json, path, "post", "200" if reply.status == 200 else "default")
        return reply

    return connect


def totals(client, board):
    return {entry.player: entry.score for entry in client.entries(board)}


def test_a_result_is_what_the_command_line_prints(submit, cli, new_board, address, client):
    ours, theirs = (new_board(order=["asc", "desc"], decimals=[2, 1], windows=["all", "daily"]) for _ in range(2))
    score = {"player": "ann", "score": "61.25", "subscores": [1.5], "segments": ["region:eu"], "metadata": "car"}
    body = {"scores": [score], "with_rank": True}
    check_described(address, body, SCORES, "post", "request")
    [result] = submit(ours, body).json["results"]
    printed = json.loads(cli("submit", theirs, "ann", "61.25", "1.5", "--segment", "region:eu", "--json").stdout)
    assert result == {name: value for name, value in printed.items() if name != "time"}
    assert client.rank(ours, "ann").entry.metadata == "car"


def test_one_score_has_its_result_or_its_own_status(submit, new_board, client):
    board = new_board(decimals=3, format="time", order="asc")
    one = {"player": "ann", "score": "1:07.075", "event_id": "lap"}
    result = submit(board, one | {"with_rank": True, "time": "2025-06-10T12:00:00+02:00"}).json
    assert (result["score"], result["score_text"], result["rank"]) == ("67.075", "1:07.075", 1)
    assert client.rank(board, "ann").entry.time_us == 1_749_549_600 * 10**6
    assert submit(board, one | {"score": 60}).failure == (409, "EVENT_ID_REUSED")
    assert submit(board, {"player": "bob", "score": 1, "suspect": "too fast"}).json["held"]["reason"] == "too fast"
    assert submit("absent", one).failure == (404, "BOARD_NOT_FOUND")


def test_a_result_names_whom_it_overtook(submit, nine):
    assert submit(nine, {"player": "p4", "score": 100, "with_overtaken": True}).json["overtaken"] == ["p1", "p2", "p3"]


def test_a_number_never_passes_through_a_float(submit, connect, new_board, client):
    board = new_board(decimals=2)
    assert submit(board, b'{"player": "ann", "score": 92233720368547758.07}').json["score"] == "92233720368547758.07"
    text = '{"submission": {"board": "%s", "player": "bob", "score": %s}}'
    assert connect(LEADERBOARD + "SubmitScore", (text % (board, "9007199254740993.0")).encode()).status == 400
    assert connect(LEADERBOARD + "SubmitScore", (text % (board, "9007199254740993")).encode()).status == 200
    assert totals(client, board) == {"ann": 2**63 - 1, "bob": 2**53 + 1}


def test_a_bad_score_of_a_batch_fails_alone_and_in_its_place(submit, new_board, client):
    board = new_board()
    wrong = [{"score": value} for value in ("1.5", None, True, [1], 2**63)]
    wrong += [{"player": ""}, {"subscores": [1]}, {"signature": "é"}]
    scores = [{"player": f"p{n}", "score": n} | changes for n, one in enumerate(wrong) for changes in (one, {})]
    results = submit(board, {"scores": scores}).json["results"]
    assert [one["error"]["reason"] for one in results[::2]] == ["INVALID_FIELD"] * len(wrong)
    assert {one["player"]: int(one["score"]) for one in results[1::2]} == totals(client, board)
    assert len(totals(client, board)) == len(wrong)
    assert submit(board, {"scores": scores[:1]}).json == {"results": results[:1]}
    assert submit(board, {"scores": []}).json == {"results": []}


def test_a_request_that_cannot_be_read_changes_nothing(address, new_board, client):
    board, ann = new_board(), {"player": "ann", "score": 1}
    send = partial(post, address, SCORES.format(board=board))
    bodies = [b"", b"[]", b"\xff", b'{"player": "\xff", "score": 1}', b'{"player": "\\ud800", "score": 1}']
    bodies += [b'{"player": "a", "score": ' + b"[" * 100_000, {"scores": [ann, ann | {"segment": "a"}]}]
    bodies += [ann | {"scores": [ann]}, ann | {"time": "2025-06-10T12:00:00"}, ann | {"suspect": ""}, {"player": "ann"}]
    bodies += [{"scores": [ann] * 10_001}, json.dumps(ann).encode().ljust(BODY_BYTES_MAX + 1)]
    for body in bodies:
        assert send(body).failure == (400, "INVALID_FIELD"), repr(body)[:80]
    for key in ('""', "x" * 121, "é"):
        assert send(ann, idempotency_key=key).failure == (400, "INVALID_FIELD")
    assert send(gzip.compress(bytes(BODY_BYTES_MAX + 1)), content_encoding="gzip").failure == (429, "LIMIT_REACHED")
    assert send(b"x", content_encoding="br").failure == (400, "INVALID_FIELD")
    assert totals(client, board) == {}
    assert send(gzip.compress(json.dumps(ann).encode("utf-8-sig")), content_encoding="gzip").status == 200


def test_a_request_with_an_idempotency_key_counts_once(submit, new_board, client):
    board = new_board(operator="add")
    scores = [{"player": player, "score": score} for player, score in (("ann", 1), ("bob", 1), ("ann", 1), ("ann", 5))]
    for key, duplicate in (("match-1", False), ('"match-1"', True), ("match-2", False)):
        results = submit(board, {"scores": scores}, idempotency_key=key).json["results"]
        assert [one["duplicate"] for one in results] == [duplicate] * 4
    assert submit(board, scores[3], idempotency_key="match-1").failure == (409, "EVENT_ID_REUSED")
    assert totals(client, board) == {"ann": 14, "bob": 2}


def test_the_largest_batch_counts(address, new_board, client):
    board, scores = new_board(), [{"player": f"p{n}", "score": n} for n in range(10_000)]
    results = post(address, SCORES.format(board=board), {"scores": scores}).json["results"]
    assert [int(one["score"]) for one in results] == list(range(10_000))


def test_connect_creates_changes_and_reads_a_board(connect, board_name, client):
    board = {"name": board_name, "operator": "OPERATOR_ADD", "cache_s": 5}
    assert connect(ADMIN + "CreateBoard", {"board": board}).json["board"]["cacheS"] == 5
    change = {"board": {"name": board_name, "public": True, "cacheS": 7}, "updateMask": "public,cacheS"}
    assert connect(ADMIN + "UpdateBoard", change).status == 200
    assert (client.get_board(board_name).public, client.get_board(board_name).cache_s) == (True, 7)
    submissions = [{"board": board_name, "player": f"p{n}", "score": str(n), "eventId": "m"} for n in range(300)]
    connect(LEADERBOARD + "SubmitScores", {"submissions": submissions, "withRank": True})
    page = connect(LEADERBOARD + "ListEntries", {"ladder": {"board": board_name}, "pageSize": 1}).json["page"]
    assert (page["entries"], page["total"]) == ([{"player": "p299", "score": "299", "rank": "1"}], "300")
    assert connect("/rankband.v1.CoordinatorService/GetStatus", {}).json["nodes"]
    assert next(client.actions()).method == "UpdateBoard"


def test_connect_fails_as_its_protocol_says(connect, address):
    reply = connect(ADMIN + "GetBoard", {"name": "absent"})
    info = ErrorInfo.FromString(b64decode(reply.json["details"][0]["value"] + "=="))
    assert (reply.status, reply.json["code"], info.reason) == (404, "not_found", "BOARD_NOT_FOUND")
    for board in ({"nmae": "a"}, {"operator": "add"}, {"operator": 2**40}, {"public": 1}, {"cacheS": -1}, [], "a"):
        assert connect(ADMIN + "CreateBoard", {"board": board}).json["code"] == "invalid_argument", board
    assert "eventId" in connect(LEADERBOARD + "SubmitScore", {}, idempotency_key="a").json["message"]
    assert post(address, LEADERBOARD + "WatchEntries", {}).json["code"] == "unimplemented"
    assert post(address, LEADERBOARD + "Absent", {}).status == 404
    late = connect(ADMIN + "GetBoard", b"{", content_length="2", connect_timeout_ms="50")
    assert (late.status, late.json["code"]) == (504, "deadline_exceeded")


def test_the_parser_reads_what_protobuf_writes():
    board = {"name": "b", "public": True, "windows": ["WINDOW_DAILY"], "columns": [{"decimals": 2}]}
    request = admin_pb2.UpdateBoardRequest(board=board, update_mask={"paths": ["cache_s", "public"]})
    for options in ({}, {"preserving_proto_field_name": True, "use_integers_for_enums": True}):
        assert proto_json.parse(MessageToJson(request, **options).encode(), request.DESCRIPTOR) == request
    assert proto_json.read_bytes(b64encode(b"\xff\xfe\xfd").decode()) == b"\xff\xfe\xfd"


def test_with_auth_off_a_web_page_can_neither_write_nor_read(service, nine, client):
    address, before = service.address, totals(client, nine)
    score = {"player": "new", "score": 1}
    calls = {SCORES.format(board=nine): score, LEADERBOARD + "SubmitScore": {"submission": score | {"board": nine}}}
    for path, body in calls.items():
        for origin in ("https://game.example", "null", f"http://{address}"):
            assert post(address, path, body, origin=origin).failure == (403, "ORIGIN_NOT_ALLOWED")
        assert post(address, path, body, host="game.example").failure == (403, "HOST_NOT_ALLOWED")
        for kind in (
            "text/plain",
            "application/x-www-form-urlencoded",
            "text/plain; application/json",
            "application/grpc",
        ):
            assert post(address, path, body, content_type=kind, te="trailers").status in (400, 415, 505)
        asked = fetch(address, path, "OPTIONS", {"Origin": "https://game.example"})
        assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (403, None)
        assert fetch(address, path).failure == (405, "POST_ONLY")
    assert [post(service.url, path, body).failure for path, body in calls.items()] == [
        (405, "READ_ONLY"),
        (404, "PATH_NOT_FOUND"),
    ]
    assert totals(client, nine) == before

    top = f"/v1/boards/{nine}/top"
    read = fetch(address, top, headers={"Origin": "https://game.example"})
    assert (read.json, read.headers["Access-Control-Allow-Origin"]) == (fetch(service.url, top).json, None)
    assert fetch(address, top, headers={"Host": "game.example"}).failure == (403, "HOST_NOT_ALLOWED")
    assert fetch(address, "/console/").status == 200
