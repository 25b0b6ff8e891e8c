"""The feed on a real store, with writers that race and fail at any step, and the webhook that reads it."""

import asyncio
import random
from base64 import b64encode
from types import SimpleNamespace

import pytest

from rankband.events import EventCalls
from rankband.v1.events_pb2 import FeedEvent
from rankband_cli.running.process import background
from rankband_core.clock import PROCESS_CLOCK
from rankband_core.cluster.context import Context, Settings
from rankband_core.errors import Failure, Misconfigured, Unreachable
from rankband_core.server.auth.caller import CALLER, Caller, Scope
from rankband_core.store.opening import open_store
from rankband_router.events import feed as feeds
from rankband_router.events import service, webhook
from rankband_router.events.feed import Fact, Feed
from tests.harness.receiver import SECRET, Receiver


def context_of(store):
    return Context(PROCESS_CLOCK, store, None, None, Settings())


@pytest.fixture
async def store(tmp_path):
    opened = await open_store(f"sqlite:///{tmp_path}/store.db")
    yield opened
    await opened.close()


@pytest.fixture
def feed(store):
    return Feed(context_of(store))


def fact(name, value="", time_us=None):
    return Fact(
        str(name), value, FeedEvent(id=f"{name}{value}", type="test", time_us=time_us or PROCESS_CLOCK.now_us())
    )


async def everything(feed, after=""):
    events = []
    while more := await feed.read(events[-1].cursor if events else after):
        events += more
    return events


class Failing:
    """A store whose calls may fail before or after they take effect, as for a process that dies just then."""

    def __init__(self, store, chance):
        self._store, self._chance = store, chance

    def __getattr__(self, name):
        async def call(*args):
            if self._chance.random() < 0.04:
                raise Unreachable("before")
            result = await getattr(self._store, name)(*args)
            if self._chance.random() < 0.04:
                raise Unreachable("after")
            return result

        return call


@pytest.mark.parametrize("seed", range(3))
async def test_each_fact_is_announced_once_among_rival_writers_that_fail(store, feed, seed, monkeypatch):
    monkeypatch.setattr(feeds, "SHELF_BATCHES", 4)
    monkeypatch.setattr(feeds, "BATCH_EVENTS_MAX", 2)
    seen = []

    async def write(chance):
        rival, left = Feed(context_of(Failing(store, chance))), chance.sample(range(30), 30)
        while left:
            try:
                await rival.add([fact(number) for number in left[:3]])
            except Unreachable:
                continue
            del left[:3]
            if len(left) % 9 == 0:
                seen.append(await everything(feed))

    await asyncio.gather(*(write(random.Random(f"{seed}/{writer}")) for writer in range(3)))
    events = await everything(feed)
    assert sorted(int(event.id) for event in events) == list(range(30))
    assert all(earlier == events[: len(earlier)] for earlier in seen)
    for count, event in enumerate(events, 1):
        assert await everything(feed, event.cursor) == events[count:]


async def test_a_fact_is_announced_again_when_its_value_changes(feed):
    for value in "aaba":
        await feed.add([fact("top", value)])
    assert [event.id for event in await everything(feed)] == ["topa", "topb", "topa"]


async def test_a_cursor_never_skips_events_in_silence(store, feed, monkeypatch):
    monkeypatch.setattr(feeds, "SHELF_BATCHES", 2)
    for number in range(1, 6):
        await feed.add([fact(number)])
    events = await everything(feed)
    await feed.drop_before(events[0].time_us)
    assert await everything(feed) == events
    await feed.drop_before(2**62)
    await feed.add([fact(1), fact(6)])
    assert [event.id for event in await everything(feed)] == ["4", "5", "6"]
    assert sum("/log/" in shelf for shelf in await store.shelves()) == 2
    refusals = {
        events[1].cursor: "older than",
        "5.1.00000000": "restore",
        "9.1.00000000": "restore",
        "5": "not a cursor",
    }
    for cursor, words in refusals.items():
        with pytest.raises(Failure, match=words):
            await feed.read(cursor)


async def test_a_token_for_one_board_gets_past_the_others_events_in_bounded_calls(store, feed, monkeypatch):
    monkeypatch.setattr(service, "READS_MAX", 1)
    for number in range(12):
        await feed.add([Fact(str(number), "", FeedEvent(id=str(number), board="mine" if number == 11 else "theirs"))])
    view, replies = SimpleNamespace(require_founded=lambda: None), []
    events = service.Events(Context(PROCESS_CLOCK, store, view, None, Settings()), {})

    async def call(request, *_, **__):
        replies.append(await events.list_events(request))
        return replies[-1]

    CALLER.set(Caller("rewards", Scope.SERVICE, frozenset(["mine"])))
    assert [event.id async for event in EventCalls.events(SimpleNamespace(call=call))] == ["11"]
    assert [len(reply.events) for reply in replies] == [0, 0, 1, 0]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def test_a_webhook_delivers_in_order_through_failures_and_restarts(store, feed, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "PAUSE_FIRST_S", 0.001)
    context, secrets = context_of(store), f"whsec_{b64encode(bytes(24)).decode()} {SECRET}\n"
    await feed.add([fact("before the webhook", time_us=1), fact(1), fact(2)])
    with Receiver() as receiver:
        receiver.status = 307
        async with background(webhook.Webhook(context, receiver.url, secrets).run()):
            await until(lambda: len(receiver.tried) >= 2)
            progress = context.meters.webhook
            assert "status 307" in progress.trouble and progress.lag_s(PROCESS_CLOCK.now_us()) > 0
            with monkeypatch.context() as patch:
                patch.setattr(webhook, "TIMEOUT_S", 0.05)
                receiver.answering.clear()
                await until(lambda: "timed out" in progress.trouble)
            assert {event["id"] for event in receiver.tried} == {"1"}
            receiver.status = 200
            receiver.answering.set()
            await until(lambda: progress.delivered == 2 and not progress.waiting_since_us)
        await feed.add([fact(3)])
        async with background(webhook.Webhook(context, receiver.url, SECRET).run()):
            await until(lambda: receiver.taken[-1]["id"] == "3")
    assert [event["id"] for event in receiver.tried if event["id"] != "1"] == ["2", "3"]
    assert set(receiver.paths) == {"/hook?key=url-s3cret"} and "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("url", "secret"),
    [*(("http://127.0.0.1/", one) for one in ("", "whsec_c2hvcnQ=", "s3cret!" * 9)), ("127.0.0.1/s3cret", SECRET)],
)
def test_a_bad_setting_is_refused_without_being_repeated(url, secret):
    with pytest.raises(Misconfigured, match="--webhook-url") as refusal:
        webhook.Webhook(context_of(None), url, secret)
    assert "s3cret" not in str(refusal.value)
