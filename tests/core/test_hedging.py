import asyncio

import pytest

from rankband_core.hedging import hedged


@pytest.fixture
def tried():
    return []


@pytest.fixture
def attempt(tried):
    async def ask(server):
        tried.append(server)
        if server.startswith("broken"):
            raise OSError(server)
        if server == "silent":
            try:
                await asyncio.Event().wait()
            finally:
                tried.append("cancelled")
        while server == "slow" and "silent" not in tried:
            await asyncio.sleep(0)
        return server

    return ask


async def test_a_prompt_answer_is_the_only_attempt(attempt, tried):
    assert await hedged(attempt, ["sound", "spare"], 60) == "sound"
    assert tried == ["sound"]


async def test_a_failure_does_not_wait_for_the_delay(attempt):
    assert await hedged(attempt, ["broken", "sound"], 3600) == "sound"
    with pytest.raises(OSError, match="broken-1"):
        await hedged(attempt, ["broken-1", "broken-2"], 3600)


@pytest.mark.parametrize("servers", [["silent", "broken", "sound"], ["slow", "silent"]])
async def test_the_first_answer_wins_and_the_silent_attempt_is_cancelled(attempt, tried, servers):
    assert await hedged(attempt, servers, 0.001) in ("sound", "slow")
    await asyncio.sleep(0)
    assert tried == [*servers, "cancelled"]
