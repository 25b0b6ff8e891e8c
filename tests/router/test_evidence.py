"""Signatures are dear, so checking a batch of them must not hold the router's loop."""

import asyncio
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from rankband import submission
from rankband_core.errors import Failure
from rankband_core.targets import Targets
from rankband_router import evidence


async def test_other_calls_run_between_signatures_and_packing_checks_none_again(monkeypatch):
    key, checked, verifies = Ed25519PrivateKey.generate(), [], evidence._verifies
    keys = (key.public_key().public_bytes_raw(),)
    board = SimpleNamespace(
        name="laps", rules=SimpleNamespace(verify_keys=keys, max_hourly_devices=0, max_hourly_addresses=0)
    )
    view = SimpleNamespace(boards={"laps": board}, refresh=lambda: asyncio.sleep(0))
    *good, forged = items = [submission("laps", f"p{number}", 1, signing_key=key) for number in range(5)]
    forged.score = 2
    monkeypatch.setattr(evidence, "_verifies", lambda *claim: checked.append(claim) or verifies(*claim))
    seen = set()

    async def other_call():
        while True:
            seen.add(len(checked))
            await asyncio.sleep(0)

    other = asyncio.create_task(other_call())
    await evidence.verify_ahead(view, Targets(SimpleNamespace(view=view, clock=None)), items, len(items))
    other.cancel()
    for item in good:
        evidence.gather(board, item, 0, 0, False)
    with pytest.raises(Failure, match="fits none"):
        evidence.gather(board, forged, 0, 0, False)
    assert (seen >= {1, 2, 3, 4, 5}, len(checked)) == (True, 5)
