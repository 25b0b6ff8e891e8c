"""Which tokens count, by a shared secret and by a provider's keys."""

import asyncio
import time
from contextlib import asynccontextmanager

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given
from hypothesis import strategies as st

from rankband_cli.running.process import background
from rankband_core.errors import Failure, Misconfigured
from rankband_core.server.auth import jwks, tokens
from rankband_core.server.auth.caller import Scope
from rankband_core.server.auth.settings import Security
from rankband_core.server.auth.tokens import Verifier
from tests.harness.tokens import SECRET, Provider, token


async def verdict(verifier, given):
    try:
        return (await verifier.identify(f"Bearer {given}")).scope
    except Failure as failure:
        return f"{failure.reason}: {failure}"


@pytest.fixture
def verifier():
    return Verifier(Security(auth_secret=SECRET))


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"lifetime_s": -1}, "expired"),
        ({"lifetime_s": -3600}, "expired"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"key": "another key " * 4}, "another key"),
        ({"key": None, "algorithm": "none"}, "algorithm"),
        ({"key": SECRET * 2, "algorithm": "HS512"}, "algorithm"),
        ({"iss": "rank"}, "issuer"),
        ({"iss": "rankband-2"}, "issuer"),
        ({"aud": "shop"}, "audience"),
        *(({claim: None}, "lacks") for claim in ("iss", "aud", "sub", "exp")),
        *(({"exp": odd}, "token") for odd in ("never", float("inf"), float("nan"), [], 10**400)),
        ({"sub": ""}, "subject"),
        ({"sub": "x" * 129}, "subject"),
        ({"sub": "\ud800"}, "token"),
        ({"boards": "laps"}, "wrong type"),
        ({"boards": ["laps"]}, "cannot be limited"),
        ({"padding": "x" * 7000}, "longer"),
    ],
)
async def test_a_bad_token_is_refused_with_its_cause(verifier, changes, why):
    told = await verdict(verifier, token("admin", **changes))
    assert told.startswith("UNAUTHENTICATED") and why in told


async def test_the_highest_of_our_scopes_counts_and_no_other(verifier):
    assert await verdict(verifier, token("player admin openid rankband:service")) is Scope.SERVICE
    assert "none of" in await verdict(verifier, token("public admin"))


@pytest.mark.parametrize("scp", ["openid rankband:server", ["openid", "rankband:server"]])
async def test_scp_counts_as_scope(verifier, scp):
    given_token = jwt.encode(jwt.decode(token("player"), options={"verify_signature": False}) | {"scp": scp}, SECRET)
    assert await verdict(verifier, given_token) is Scope.SERVER


async def test_a_second_secret_verifies_and_never_signs(verifier):
    second = SECRET[::-1]
    security = Security(auth_secret=SECRET, auth_second_secret=second)
    both = Verifier(security)
    assert [await verdict(both, token("server", key=key)) for key in (SECRET, second)] == [Scope.SERVER] * 2
    assert "another key" in await verdict(both, token("server", key="x" * 32))
    assert "expired" in await verdict(both, token("server", key=second, lifetime_s=-3600))
    assert await verdict(verifier, tokens.create_token(security, Scope.ADMIN, "ann", 60)) is Scope.ADMIN
    for wrong in ({"auth_second_secret": second}, {"auth_secret": SECRET, "auth_second_secret": ""}):
        with pytest.raises(Misconfigured, match="second auth secret"):
            Security(**wrong)


@given(st.text(), st.integers(0, 150))
def test_a_damaged_token_is_only_ever_refused(text, place):
    good, verifier = token("admin", exp=2**33), Verifier(Security(auth_secret=SECRET))
    for given_token in (text, f"{good[:place]}*{text}{good[place:]}"):
        assert asyncio.run(verdict(verifier, given_token)).startswith("UNAUTHENTICATED")


async def test_a_cached_token_still_expires(verifier, monkeypatch):
    good, later_s = token("admin", lifetime_s=100), time.time() + 101
    assert await verdict(verifier, good) is Scope.ADMIN
    monkeypatch.setattr(time, "time", lambda: later_s)
    assert "expired" in await verdict(verifier, good)


async def test_the_cache_is_bounded(verifier, monkeypatch):
    monkeypatch.setattr(tokens, "CACHE_BYTES_MAX", 10_000)
    for number in range(200):
        assert await verdict(verifier, token("player", f"p{number}")) is Scope.PLAYER
    assert 0 < len(verifier._verified) < 20


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(jwks, "PAUSE_S", 0.01)
    with Provider() as provider:
        yield provider


def new_key(provider, kid, algorithm="EdDSA"):
    """Returns a token that it signed."""
    key = {
        "EdDSA": ed25519.Ed25519PrivateKey.generate,
        "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
        "RS256": lambda: rsa.generate_private_key(65537, 2048),
    }[algorithm]()
    provider.publish(kid, key.public_key(), algorithm)
    return token("server", key=key, algorithm=algorithm, kid=kid)


@asynccontextmanager
async def following(provider, **more):
    verifier = Verifier(Security(jwks_url=provider.url, auth_issuer="rankband", **more))
    async with asyncio.timeout(60), background(verifier.keys.follow()):
        yield verifier


async def settled(verifier, given):
    """As a client would, it tries again."""
    while str(told := await verdict(verifier, given)).startswith("NOT_READY"):
        await asyncio.sleep(0.005)
    return told


async def test_new_keys_count_at_once_and_withdrawn_ones_stop(provider):
    async with following(provider, auth_secret=SECRET) as verifier:
        signed = []
        for algorithm in ("RS256", "ES256", "EdDSA"):
            signed.append(new_key(provider, algorithm, algorithm))
            assert await settled(verifier, signed[-1]) is Scope.SERVER
        del provider.keys[0]
        signed += [new_key(provider, "next"), token("admin")]
        assert await settled(verifier, signed[3]) is Scope.SERVER
        assert [await settled(verifier, given) for given in signed] == [
            "UNAUTHENTICATED: the token is signed with another key",
            *[Scope.SERVER] * 3,
            Scope.ADMIN,
        ]


async def test_a_withdrawal_is_noticed_unasked(provider, monkeypatch):
    monkeypatch.setattr(jwks, "REFRESH_S", 0.01)
    signed = new_key(provider, "only")
    async with following(provider) as verifier:
        assert await settled(verifier, signed) is Scope.SERVER
        provider.keys = []
        while await settled(verifier, signed) is Scope.SERVER:
            await asyncio.sleep(0.005)


async def test_a_published_key_is_never_taken_for_a_shared_secret(provider):
    new_key(provider, "real")
    provider.publish("shared", SECRET, "HS256")
    others = [token("admin", kid=kid) for kid in ("real", "shared")]
    others += [token("admin", key=None, algorithm="none", kid="real"), new_key(Provider(), "real", "ES256")]
    async with following(provider) as verifier:
        for given_token in others:
            assert "algorithm" in await settled(verifier, given_token)


async def test_unknown_keys_do_not_flood_the_provider(provider, monkeypatch):
    monkeypatch.setattr(jwks, "PAUSE_S", 3600)
    key = ed25519.Ed25519PrivateKey.generate()
    async with following(provider) as verifier:
        for number in range(50):
            await verdict(verifier, token("admin", key=key, algorithm="EdDSA", kid=f"made-up-{number}"))
            await asyncio.sleep(0)
    assert provider.fetches == 1


async def test_known_keys_work_while_the_provider_hangs_or_fails(provider):
    known = new_key(provider, "known")
    async with following(provider) as verifier:
        assert await settled(verifier, known) is Scope.SERVER
        provider.answering.clear()
        provider.status, newer = 500, new_key(provider, "newer")
        waiting = asyncio.create_task(settled(verifier, newer))
        while provider.fetches < 2:
            await asyncio.sleep(0.005)
        assert await verdict(verifier, known) is Scope.SERVER
        provider.answering.set()
        while provider.fetches < 4:
            await asyncio.sleep(0.005)
        assert await verdict(verifier, known) is Scope.SERVER and not waiting.done()
        provider.status = 200
        assert await waiting is Scope.SERVER
