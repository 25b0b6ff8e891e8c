"""Every method and every HTTP route against every kind of token, so that nothing ships open."""

import importlib
import json
import pkgutil
from unittest.mock import ANY

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

import rankband.v1
from rankband_core.peers.wire.v1 import peer_pb2
from rankband_core.server.method_table import policy_of
from rankband_router.http.routes import ROUTES
from tests.harness.tokens import token
from tests.harness.up import wait_for
from tests.harness.web import event_stream, fetch, post

pytestmark = pytest.mark.xdist_group("auth")

TOKENS = {
    "none": "",
    "forged": token("admin", key="another key " * 4),
    "expired": token("admin", lifetime_s=-1),
    "player": token("player", "p1"),
    "another player": token("player", "p2"),
    "player of another board": token("player", "p1", boards=["other"]),
    "service": token("service"),
    "support": token("support"),
    "support of these boards": token("support", boards=["open", "shut"]),
    "support of another board": token("support", boards=["other"]),
    "server": token("server"),
    "server of these boards": token("server", boards=["open", "shut"]),
    "server of another board": token("server", boards=["other"]),
    "admin": token("admin"),
}
ADMINS = {"admin"}
UNLIMITED_WRITERS = ADMINS | {"server"}
WRITERS = UNLIMITED_WRITERS | {"server of these boards"}
UNLIMITED_SUPPORT = ADMINS | {"support"}
SUPPORT = UNLIMITED_SUPPORT | {"support of these boards"}
ANY_SUPPORT = SUPPORT | {"support of another board"}
UNLIMITED_READERS = UNLIMITED_WRITERS | {"service", "support"}
READERS = WRITERS | SUPPORT | {"service"}
ANY_READERS = READERS | {"server of another board", "support of another board"}
OWNER = READERS | {"player"}
PLAYERS = OWNER | {"another player"}
EVERYONE = PLAYERS | {"none"}

OPEN, SHUT = {"ladder": {"board": "open"}}, {"ladder": {"board": "shut"}}
MINE = SHUT | {"player": "p1"}
SCORE = {"board": "shut", "player": "p1", "score": 0}
TOP = [(EVERYONE, OPEN), (READERS, SHUT), (EVERYONE, OPEN | {"page_size": 100}), (READERS, OPEN | {"page_size": 101})]
# Tried with an empty request.
ADMIN_ONLY = """
    CreateBoard CloneBoard UpdateBoard DeleteBoard CloseSeason ReadBackup
    GetStatus ListBands Split Unpin Rebalance Drain Undrain ForgetNode Pause Resume Verify
    ForgetTopic ListActions GetJournal ErasePlayer
"""
# For each method, who may send each of some requests.
EXPECTED = {name: [(ADMINS, {})] for name in ADMIN_ONLY.split()} | {
    **{name: [(UNLIMITED_SUPPORT, {})] for name in ("HidePlayer", "UnhidePlayer", "ExportPlayer", "MergePlayers")},
    **{
        name: [(SUPPORT, {"board": "shut"})]
        for name in ("ApproveScore", "RejectScore", "VoidEvent", "DisqualifyPlayer")
    },
    **{name: [(SUPPORT, SHUT)] for name in ("CorrectScore", "GrantAttempts")},
    **{name: [(SUPPORT, {"board": "shut"}), (ANY_SUPPORT, {})] for name in ("ListHistory", "ListHeldScores")},
    "ListHiddenPlayers": [(UNLIMITED_SUPPORT, {}), (ANY_SUPPORT, {"player": "p1"})],
    "ListEntries": [
        *TOP,
        (EVERYONE, OPEN | {"from_rank": 91}),
        (READERS, OPEN | {"from_rank": 92}),
        (READERS, OPEN | {"page_token": "any"}),
    ],
    "WatchEntries": [*TOP, (OWNER, MINE), (OWNER, MINE | OPEN), (READERS, MINE | {"below": 51})],
    "GetBoard": [(EVERYONE, {"name": "open"}), (PLAYERS, {"name": "shut"})],
    "ListPeriods": [(EVERYONE, {"board": "open"}), (PLAYERS, {"board": "shut"})],
    "GetRank": [(OWNER, MINE), (OWNER, MINE | OPEN)],
    "GetLeague": [(OWNER, MINE), (OWNER, MINE | OPEN)],
    "GetTournament": [(OWNER, MINE), (PLAYERS, OPEN)],
    "ListTiers": [(EVERYONE, OPEN), (PLAYERS, SHUT)],
    "ListSegments": [(READERS, OPEN)],
    "JoinPeriod": [(WRITERS, MINE)],
    "GetRanks": [
        (OWNER, SHUT | {"queries": [{"player": "p1"}, OPEN | {"player": "p1"}]}),
        (READERS, SHUT | {"queries": [{"player": "p1"}, {"player": "p2"}]}),
        (READERS, SHUT | {"queries": [{"score": 5}]}),
        (UNLIMITED_READERS | {"player"}, SHUT | {"queries": [{"player": "p1"}, MINE | {"ladder": {"board": "other"}}]}),
        (OWNER, {"ladder": {"board": "other"}, "queries": [MINE]}),
    ],
    "ListAround": [(OWNER, MINE | {"above": 50, "below": 50}), (READERS, MINE | {"above": 51})],
    "ListFriends": [(OWNER, MINE | {"friends": ["p2"]}), (READERS, MINE | {"friends": ["p2"] * 1001})],
    "ListPlayerEntries": [
        (OWNER, {"player": "p1", "board": "shut"}),
        (OWNER | ANY_READERS | {"player of another board"}, {"player": "p1"}),
    ],
    "ListBoards": [(ANY_READERS, {})],
    "ListEvents": [(ANY_READERS, {})],
    "WatchEvents": [(ANY_READERS, {})],
    "GetRankForScore": [(READERS, OPEN)],
    "StreamStandings": [(READERS, OPEN)],
    "ScanEntries": [(READERS, OPEN)],
    "GetDisplayNames": [(UNLIMITED_READERS, {"players": ["p1"]})],
    "SubmitScore": [(WRITERS, {"submission": SCORE})],
    "SubmitScores": [
        (WRITERS, {"submissions": [SCORE]}),
        (UNLIMITED_WRITERS, {"submissions": [SCORE, SCORE | {"board": "other"}], "only": {"board": "shut"}}),
    ],
    "DeleteScore": [(WRITERS, SHUT | {"player": "nobody"})],
    "UpdateMetadata": [(WRITERS, MINE)],
    "SetDisplayNames": [(UNLIMITED_WRITERS, {})],
    "ListImports": [(WRITERS, {"board": "shut", "series": b"x"})],
    "BeginImport": [(WRITERS, {"board": "shut", "import_id": "x"})],
    "Exchange": [(set(), {})],
}
EXPECTED_OF_ROUTES = {
    "/v1/boards/{board}/top": [(EVERYONE, "open", ""), (READERS, "shut", ""), (READERS, "open", "from_rank=101")],
    "/v1/boards/{board}/rank": [(OWNER, "open", "player=p1"), (OWNER, "shut", "player=p1")],
    "/v1/boards/{board}/ranks": [(OWNER, "open", "player=p1"), (READERS, "open", "player=p1&player=p2")],
    "/v1/boards/{board}/standings": [(READERS, "shut", "period=2020-01-01")],
    "/v1/boards/{board}/around": [(OWNER, "open", "player=p1")],
    "/v1/boards/{board}/friends": [(OWNER, "open", "player=p1&friend=p2")],
    "/v1/boards/{board}/rank-for-score": [(READERS, "open", "score=5")],
    "/v1/boards/{board}/league": [(OWNER, "shut", "player=p1")],
    "/v1/boards/{board}/tournament": [(OWNER, "shut", "player=p1"), (PLAYERS, "open", "")],
    "/v1/boards/{board}/tiers": [(EVERYONE, "open", ""), (PLAYERS, "shut", "")],
    "/v1/boards/{board}/segments": [(READERS, "open", "")],
    "/v1/boards/{board}/periods": [(EVERYONE, "open", ""), (PLAYERS, "shut", "")],
    "/v1/boards/{board}": [(EVERYONE, "open", ""), (PLAYERS, "shut", "")],
    "/v1/events": [(ANY_READERS, "", "")],
    "/v1/boards": [(ANY_READERS, "", "")],
    "/v1/profile": [(OWNER | ANY_READERS | {"player of another board"}, "", "player=p1")],
}

_NAMES = [module.name for module in pkgutil.iter_modules(rankband.v1.__path__) if module.name.endswith("_pb2")]
_FILES = [peer_pb2, *(importlib.import_module(f"rankband.v1.{name}") for name in _NAMES)]
METHODS = [method for file in _FILES for found in file.DESCRIPTOR.services_by_name.values() for method in found.methods]
_ROLES = {"PeerService": ["node", "coordinator"], "CoordinatorService": ["router", "plain", "coordinator"]}
_NO_PROXY = [("grpc.enable_http_proxy", 0)]


@pytest.fixture(scope="module")
def channels(secured, behind_proxy):
    credentials = grpc.ssl_channel_credentials(secured.ca.read_bytes())
    opened = {"router": grpc.secure_channel(secured.address, credentials, _NO_PROXY)}
    opened["plain"] = grpc.insecure_channel(behind_proxy.address, _NO_PROXY)
    for role in ("node", "coordinator"):
        opened[role] = grpc.insecure_channel(secured.peer_address(role), _NO_PROXY)
    yield opened
    for channel in opened.values():
        channel.close()


def _outcome(channel, method, fields, kind):
    request = GetMessageClass(method.input_type)(**fields).SerializeToString()
    metadata = [("authorization", f"Bearer {TOKENS[kind]}")] if TOKENS[kind] else []
    # On the wire, every kind of call is a stream of one or more messages.
    send = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    call = send(iter([request]), metadata=metadata, timeout=60)
    try:
        next(call)
    except grpc.RpcError as error:
        # These come from a handler, which the request has thus reached.
        reached = ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION")
        return "let in" if error.code().name in reached else error.code().name
    finally:
        call.cancel()
    return "let in"


def _expected(allowed, let_in, unknown, denied):
    """With nobody allowed, a token counts for nothing."""
    refusals = {kind: unknown if kind in ("none", "forged", "expired") or not allowed else denied for kind in TOKENS}
    return refusals | dict.fromkeys(allowed, let_in)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_method_lets_in_only_those_it_is_for(channels, method):
    assert method.name in EXPECTED, (
        f"Say who may call {method.full_name}. If admins alone, add its name to ADMIN_ONLY in {__file__}. Otherwise "
        "give it a rule in server/method_table.py, and requests in EXPECTED. Then run make reference."
    )
    for role in _ROLES.get(method.containing_service.name, ["router", "plain"]):
        for allowed, fields in EXPECTED[method.name]:
            found = {kind: _outcome(channels[role], method, fields, kind) for kind in TOKENS}
            assert found == _expected(allowed, "let in", "UNAUTHENTICATED", "PERMISSION_DENIED"), (role, fields)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_connect_lets_in_the_same_callers(behind_proxy, method):
    path = f"/{method.containing_service.full_name}/{method.name}"
    for allowed, fields in EXPECTED[method.name]:
        body = MessageToDict(GetMessageClass(method.input_type)(**fields))
        found = {kind: post(behind_proxy.address, path, body, **_bearer(kind)).status for kind in TOKENS}
        if method.server_streaming:
            assert set(found.values()) == {404 if method.containing_service.name == "PeerService" else 501}
        else:
            found = {kind: 200 if status in (400, 404) else status for kind, status in found.items()}
            assert found == _expected(allowed, 200, 401, 403), fields


def test_scores_and_watches_over_http_let_in_only_those_they_are_for(behind_proxy):
    def watch(kind, board):
        with event_stream(behind_proxy.url, f"/v1/boards/{board}/watch", **_bearer(kind)) as (reply, _):
            return reply.status

    for board, watchers in (("open", EVERYONE), ("shut", READERS)):
        path, body = f"/v1/boards/{board}/scores", {"player": "p1", "score": 0}
        found = {kind: post(behind_proxy.address, path, body, **_bearer(kind)).status for kind in TOKENS}
        assert found == _expected(WRITERS, 200, 401, 403)
        assert {kind: watch(kind, board) for kind in TOKENS} == _expected(watchers, 200, 401, 403)
    assert post(behind_proxy.address, "/v1/boards/absent/scores", body).status == 401


def test_a_token_that_is_limited_to_boards_sees_only_their_events(client_of):
    client_of(TOKENS["admin"]).submit("shut", "p1", 0, suspect="a test")
    wait_for(lambda: "shut" in {event.board for event in client_of(TOKENS["server of these boards"]).events()})
    assert list(client_of(TOKENS["server of another board"]).events()) == []


def test_support_that_is_limited_to_boards_sees_nothing_of_the_others(client_of):
    admin, agent = client_of(TOKENS["admin"]), client_of(token("support", "kim", boards=["desk-a"]))
    for board in ("desk-a", "desk-b"):
        admin.create_board(board)
        admin.submit(board, "seen", 1)
        admin.submit(board, "seen", 2, suspect="a test")
    admin.set_name("seen", "Sam")
    admin.hide("seen")
    [held] = agent.held_scores(player="seen")
    agent.reject("desk-a", "seen", held.hold.id, reason="too good")
    changes = list(agent.history("seen"))
    assert [change.action for change in changes] == ["reject", "hide", "hold", "submit"]
    assert (changes[0].caller, changes[0].reason, changes[0].sent.score) == ("kim", "too good", 2)
    assert "desk-b" not in str(changes)
    for board in ("desk-a", "desk-b"):
        admin.delete_board(board)


def test_a_watch_over_http_ends_with_its_token(behind_proxy):
    brief = f"Bearer {token('service', lifetime_s=1.5)}"
    with event_stream(behind_proxy.url, "/v1/boards/shut/watch", authorization=brief) as (_, events):
        assert list(events)[-1] == ("failure", {"error": {"reason": "UNAUTHENTICATED", "message": ANY}})


def test_with_auth_on_a_page_may_call_with_its_own_token_and_a_small_body(behind_proxy):
    path, page = "/rankband.v1.LeaderboardService/GetRank", {"origin": "https://game.example"}
    asked = fetch(behind_proxy.address, path, "OPTIONS", page)
    assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (204, "*")
    reply = post(behind_proxy.address, path, MINE, **page, **_bearer("player"))
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, "*")
    padded = json.dumps(MINE).encode().ljust((256 << 10) + 1)
    assert [post(behind_proxy.address, path, padded, **_bearer(kind)).status for kind in ("player", "service")] == [
        400,
        200,
    ]


def _bearer(kind):
    return {"authorization": f"Bearer {TOKENS[kind]}"} if TOKENS[kind] else {}


@pytest.mark.parametrize("path", [route.path for route in ROUTES])
def test_a_route_lets_in_only_those_it_is_for(secured, path):
    assert path in EXPECTED_OF_ROUTES, f"Say who may read {path}: add it to EXPECTED_OF_ROUTES in {__file__}."
    for allowed, board, query in EXPECTED_OF_ROUTES[path]:
        target = f"{path.format(board=board)}?{query}"
        found = {kind: secured.get(given, target).status for kind, given in TOKENS.items()}
        let_in = {"standings": 400, "league": 409}.get(path.rpartition("/")[2], 200)  # These boards have neither.
        assert found == _expected(allowed, let_in, 401, 403), target


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_method_counts_every_list_and_page_that_it_takes(method):
    policy, fields = policy_of(method), method.input_type.fields
    lists = {
        field.name for field in fields if field.is_repeated and field.type in (field.TYPE_MESSAGE, field.TYPE_STRING)
    }
    sizes = {field.name for field in fields} & {"page_size", "above", "below"}
    assert {*policy.lists, *policy.sizes} == (set() if method.server_streaming else lists | sizes)


def test_a_cluster_command_is_logged_under_its_caller_at_any_door(secured, channels, client_of):
    for role in ("router", "coordinator"):
        metadata = [("authorization", f"Bearer {token('admin', 'at-' + role)}")]
        channels[role].unary_unary("/rankband.v1.CoordinatorService/Resume")(b"", metadata=metadata, timeout=60)
        action = next(client_of(TOKENS["admin"]).actions())
        assert (action.method, action.caller, action.finished) == ("Resume", f"at-{role}", True)
