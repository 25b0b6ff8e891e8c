"""Signatures are dear, so checking a batch of them must not hold the router's loop."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rankband import submission
from rankband_core import limits
from rankband_core.cluster.targets import Targets
from rankband_core.errors import Failure
from rankband_router.write import anti_cheat


@pytest.fixture
def signed(monkeypatch):
    """A board, its checker, a way to sign, and the claims that have been checked."""
    key, checked, verifies = Ed25519PrivateKey.generate(), [], anti_cheat._verifies
    keys = (key.public_key().public_bytes_raw(),)
    board = SimpleNamespace(
        name="laps", rules=SimpleNamespace(verify_keys=keys, max_hourly_devices=0, max_hourly_addresses=0)
    )
    view = SimpleNamespace(boards={"laps": board}, refresh=lambda: asyncio.sleep(0))
    monkeypatch.setattr(anti_cheat, "_verifies", lambda *claim: checked.append(claim) or verifies(*claim))
    signatures = anti_cheat.Signatures(view, Targets(SimpleNamespace(view=view, clock=None)))

    def items(count):
        return [submission("laps", f"p{number}", 1, signing_key=key) for number in range(count)]

    return SimpleNamespace(board=board, signatures=signatures, items=items, checked=checked)


async def test_packing_checks_no_signature_again(signed):
    *good, forged = items = signed.items(5)
    forged.score = 2
    await signed.signatures.verify(items)
    for item in good:
        anti_cheat.gather(signed.board, item, 0, 0, False)
    with pytest.raises(Failure, match="fits none"):
        anti_cheat.gather(signed.board, forged, 0, 0, False)
    assert len(signed.checked) == 5


async def test_no_signature_is_checked_on_the_loop(signed, monkeypatch):
    threads = []
    monkeypatch.setattr(anti_cheat, "_verifies", lambda *_: threads.append(threading.current_thread()))
    await asyncio.gather(*(signed.signatures.verify(signed.items(70)) for _ in range(3)))
    assert len(threads) == 210 and threading.current_thread() not in threads


async def test_a_backlog_of_signed_single_scores_is_bounded(signed, monkeypatch):
    monkeypatch.setattr(limits, "SIGNATURES_WAITING_MAX", 20)
    bursts = (signed.signatures.verify(signed.items(10), calls=10) for _ in range(3))
    *admitted, refused = await asyncio.gather(*bursts, return_exceptions=True)
    assert (admitted, refused.reason, len(signed.checked)) == ([None, None], "OVERLOADED", 20)
    await signed.signatures.verify(signed.items(10), calls=10)
