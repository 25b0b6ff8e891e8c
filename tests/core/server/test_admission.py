import asyncio

from rankband_core.server.admission import InFlight


async def test_while_calls_keep_coming_most_wait_and_yet_some_start():
    calls, starts = InFlight(), []
    for _ in range(150):
        for _ in range(64):
            calls.arrive()
            starts.append(calls.delay("flood"))
        assert calls.delay("light") is None
        await asyncio.sleep(0)
    delayed = [start for start in starts if start]
    started = [start.done() for start in delayed]
    assert 0 < sum(started) < len(started) / 4 and started == sorted(started, reverse=True)

    delayed.pop().cancel()
    await asyncio.wait_for(asyncio.gather(*delayed), 60)
    calls.arrive()
    assert calls.delay("flood") is None
