"""What each kind of caller sees of the real service, through the client, HTTP and the CLI."""

import json
import time

import psutil
import pytest

from rankband import Client, RankbandError, submission
from tests.harness.tokens import SECRET, token
from tests.harness.up import health, run_cli

pytestmark = pytest.mark.xdist_group("auth")


def failure(call, *args, **options):
    with pytest.raises(RankbandError) as caught:
        call(*args, **options)
    return caught.value


def test_a_private_board_and_a_missing_one_look_the_same_without_a_token(secured, client_of):
    client = client_of("")
    for call in (client.get_board, client.top, lambda board: next(client.watch_top(board))):
        [told] = {str(failure(call, board)) for board in ("shut", "missing")}
        assert told.startswith("UNAUTHENTICATED")
    for method, path in (("GET", ""), ("GET", "/top?n=x"), ("GET", "/rank?player=p1"), ("OPTIONS", "/top")):
        shut, missing = (secured.get("", f"/v1/boards/{board}{path}", method) for board in ("shut", "missing"))
        del shut.headers["date"], missing.headers["date"]
        assert (shut.status, shut.json, shut.headers.items()) == (missing.status, missing.json, missing.headers.items())


def test_a_page_token_takes_neither_a_player_nor_the_public_further(client_of):
    player = client_of(token("player", "p120"))
    further = player.around("open", "p120").next_page_token
    assert failure(player.top, "open", page_token=further).reason == "PERMISSION_DENIED"
    assert failure(client_of("").top, "open", page_token=further).reason == "UNAUTHENTICATED"
    assert client_of(token("service")).top("open", page_token=further).entries[0].player == "p123"


def test_a_limited_token_finds_no_other_board_in_lists_and_profiles(client_of):
    limited = client_of(token("server", boards=["shut"]))
    assert [board.name for board in limited.list_boards()] == ["shut"]
    assert [entry.ladder.board for entry in limited.player_entries("p1")] == ["shut"]
    assert list(client_of(token("service", boards=[])).list_boards()) == []


def test_a_batch_with_one_item_for_another_board_changes_nothing(client_of):
    batch = [submission("shut", "intruder", 1), submission("open", "intruder", 1)]
    error = failure(client_of(token("server", boards=["shut"])).submit_many, batch)
    assert (error.reason, error.maybe_applied) == ("PERMISSION_DENIED", False)
    assert list(client_of(token("service")).player_entries("intruder")) == []


def test_only_what_needs_no_token_may_enter_a_shared_cache(secured):
    public = secured.get("", "/v1/boards/open/top").headers
    assert public["cache-control"].startswith("public") and public["vary"] == "Authorization"
    past_the_top = secured.get(token("service"), "/v1/boards/open/top?from_rank=120")
    assert past_the_top.status == 200 and past_the_top.headers["cache-control"].startswith("private")


def test_a_web_game_may_send_a_players_token(secured):
    path = "/v1/boards/shut/rank?player=p2"
    assert "Authorization" in secured.get("", path, "OPTIONS").headers["access-control-allow-headers"]
    reply = secured.get(token("player", "p2"), path)
    assert (reply.json["rank"], reply.headers["access-control-allow-origin"]) == (2, "*")
    assert "access-control-allow-credentials" not in reply.headers


def test_a_stream_ends_when_its_token_expires(client_of):
    expires_s = int(time.time()) + 2
    pages = client_of(token("service", exp=expires_s)).watch_top("shut")
    assert "expired" in failure(list, pages).message
    assert time.time() >= expires_s


def test_a_watch_goes_on_with_a_renewed_token(client_of, board_name):
    admin, asked = client_of(token("admin")), []
    admin.create_board(board_name)

    def renew():
        if asked:
            admin.submit(board_name, "ann", 1)
        asked.append(True)
        return token("service", lifetime_s=3 if len(asked) == 1 else 3600)

    assert next(page for page in client_of(renew).watch_top(board_name) if page.entries).entries[0].player == "ann"


def test_a_public_watch_shows_nothing_once_its_board_is_private(client_of, board_name):
    admin = client_of(token("admin"))
    admin.create_board(board_name, public=True)
    pages = client_of("").watch_top(board_name)
    next(pages)
    admin.update_board(board_name, public=False)
    admin.submit(board_name, "secret", 1)
    assert failure(next, pages).reason == "UNAUTHENTICATED"


def test_a_player_has_a_limit_on_streams(client_of):
    player = client_of(token("player", "p3"), timeout_s=60)
    watches = [player.watch_around("shut", "p3") for _ in range(16)]
    assert all(next(watch).entries for watch in watches)
    assert "16 streams" in failure(next, client_of(token("player", "p3"), timeout_s=0.01).watch_top("open")).message
    watches.pop().close()
    assert next(player.watch_top("open")).entries


def test_the_cli_makes_a_token_that_imports_into_its_board_alone(secured, client_of, board_name, tmp_path):
    client_of(token("admin")).create_board(board_name)
    (secret := tmp_path / "secret").write_text(SECRET + "\n")
    (scores := tmp_path / "scores.csv").write_text("player,score\nann,5\nbob,7\n")
    made = run_cli("token", "create", "server", "loader", "--board", board_name, "--auth-secret-file", secret).stdout
    assert secured.cli(made, "import", board_name, scores).returncode == 0
    assert [entry.player for entry in client_of(made).top(board_name).entries] == ["bob", "ann"]
    refused = secured.cli(made, "import", "shut", scores)
    assert refused.returncode == 1 and "not for the board 'shut'" in refused.stderr


def test_the_cli_shows_a_public_top_without_a_token(secured):
    assert json.loads(secured.cli("", "top", "open", "--json").stdout)["entries"][0]["player"] == "p1"


def test_a_client_with_the_wrong_tls_settings_is_told_so(secured):
    with Client(secured.address, token=token("admin"), tls=True, wait_for_service=False) as client:
        assert "not trusted" in failure(client.get_board, "open").message
    with Client(f"localhost:{secured.port}", token="", ca_file=secured.ca, wait_for_service=False) as client:
        assert "another name" in failure(client.get_board, "open").message


def test_health_needs_neither_a_token_nor_tls(secured):
    assert all(secured.peer_address(role) for role in ("node", "coordinator"))
    [probed] = [word for word in psutil.Process(*secured.child_pids("serve router")).cmdline() if "health" in word]
    probed = probed.partition("=")[2]
    assert health(probed) == "SERVING"
    with Client(probed, token=token("admin")) as client:
        assert failure(client.get_board, "open").reason == "UNIMPLEMENTED"


def test_a_web_page_has_no_port_of_etcd_to_post_to(secured):
    assert secured.addresses_of("etcd", "--data-dir") == []


def test_no_secret_is_in_a_log_or_a_command_line(secured, client_of):
    forged = token("admin", key="another key " * 4)
    told = failure(client_of(forged).get_board, "open").message
    between_roles = psutil.Process(*secured.child_pids("serve node")).environ()["RANKBAND_CLUSTER_SECRET"]
    seen = told + secured.output() + " ".join(word for child in secured.descendants() for word in child.cmdline())
    assert not [secret for secret in (SECRET, between_roles, *forged.split(".")) if secret in seen]


def test_bench_works_over_tls_and_needs_an_admin(secured, client_of):
    boards = client_of(token("admin")).list_boards()
    words = ["bench", "--players", 100, "--seconds", 1, "--updates", 100, "--reads", 20, "--json"]
    done = secured.cli(token("admin"), *words)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["writes"]["count"] > 0
    refused = secured.cli(token("server"), *words)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "admin scope" in refused.stderr
    assert client_of(token("admin")).list_boards() == boards
