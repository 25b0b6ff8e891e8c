import pytest

from rankband_core.errors import Misconfigured
from rankband_core.store.cassandra.settings import parse_url
from rankband_core.store.opening import open_store


def test_a_cassandra_url_gives_its_settings():
    settings = parse_url(
        "cassandra://a:9043,b,[::1]:7/Game_1?replication=5&datacenter=west&tls=true",
        {"RANKBAND_STORE_USER": "game\n", "RANKBAND_STORE_PASSWORD": "hunter2\r\n"},
    )
    assert settings.hosts == (("a", 9043), ("b", 9042), ("::1", 7))
    assert (settings.keyspace, settings.login) == ("game_1", ("game", "hunter2"))
    assert (settings.options.replication, settings.options.datacenter, settings.options.uses_tls) == (5, "west", True)
    assert "hunter2" not in f"{settings} {settings!r}"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("cassandra://game:hunter2@host/keys", "keep the password out"),
        ("cassandra://game:hunter2/x@host/keys", "keep the password out"),
        ("cassandra://game:hunter2?x@host/keys", "keep the password out"),
        ("cassandra://host/keys?password=hunter2", "keep the password out"),
        ("cassandra://host", "keyspace"),
        ("cassandra://host/a-b", "keyspace"),
        ("cassandra:///keys", "HOST:PORT"),
        ("cassandra://host:hunter2/keys", "HOST:PORT"),
        ("cassandra://host/keys?replication=0", "replication"),
        ("cassandra://host/keys?replicas=3", "unknown field `replicas`"),
        ("cassandra://host/keys?user=game", "RANKBAND_STORE_PASSWORD"),
    ],
)
def test_a_bad_url_is_explained_and_not_repeated(url, message):
    with pytest.raises(Misconfigured, match=message) as refusal:
        parse_url(url, {})
    assert "hunter2" not in str(refusal.value)


async def test_an_unknown_or_absent_store_is_refused(tmp_path):
    for url in ("store.db", "sqlite://store.db", "postgres://host/game"):
        with pytest.raises(Misconfigured, match="give the store as"):
            await open_store(url)
    with pytest.raises(Misconfigured, match="there is no store"):
        await open_store(f"sqlite://{tmp_path}/absent.db", create=False)
    assert list(tmp_path.iterdir()) == []
