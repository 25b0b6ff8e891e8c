"""Records that cannot count."""

import json

from rankband import Submission
from tests.harness.servers import uses_kafka
from tests.harness.up import wait_for
from tests.kafka.feeding import SOON_MISSED

pytestmark = uses_kafka
LARGEST = 2**63 - 1


def test_each_gets_a_letter_with_its_reason_and_blocks_nothing(feed):
    def text(**fields):
        return json.dumps({"board": feed.board, "player": "ann", "score": 1} | fields).encode()

    bad = [
        (b"\xff\xfe", "INVALID_FIELD", "neither"),
        (None, "INVALID_FIELD", "empty"),
        (text(scor=5), "INVALID_FIELD", '"scor"'),
        (text(score=1.5), "INVALID_FIELD", "not an integer"),
        (text(player=""), "INVALID_FIELD", "player"),
        (text(player="é" * 100), "INVALID_FIELD", "player"),
        (text(timeUs=2**62), "INVALID_FIELD", "future"),
        (text(position=3), "INVALID_FIELD", "position"),
        (text(metadata="x" * 900_000), "INVALID_FIELD", "longer than 65,536"),
        (text(board="nowhere"), "BOARD_NOT_FOUND", "nowhere"),
        (text(score=LARGEST), "SCORE_OVERFLOW", "64-bit"),
    ]
    feed.ingester(wait=False)
    feed.kafka.produce(feed.topic, [value for one, _, _ in bad for value in (text(), one)] + [text()], partition=1)
    feed.expected["ann"] = len(bad) + 1
    feed.check()
    letters = feed.letters()
    for number, (letter, (value, reason, words)) in enumerate(zip(letters, bad, strict=True)):
        assert (letter["value"], letter["reason"]) == (value and value[:65_537], reason)
        assert words in letter["message"]
        assert letter["origin"].split(":")[1:3] == ["1", str(2 * number + 1)]


def test_a_crash_between_the_refusal_and_the_letter_loses_neither(feed):
    doomed = feed.ingester(**SOON_MISSED)
    feed.kafka.configure(f"{feed.topic}.dead-letters", "max.message.bytes", 1)
    events = [Submission(board=feed.board, player="ann", score=score) for score in (10, LARGEST, -10)]
    feed.kafka.produce(feed.topic, events, partition=0)
    # A later record of the slot has counted, and the refused one would now fit.
    wait_for(lambda: feed.totals() == {"ann": 0})
    wait_for(lambda: "Kafka took no records" in doomed.output())
    doomed.kill()
    feed.kafka.configure(f"{feed.topic}.dead-letters", "max.message.bytes", 1_000_000)
    assert feed.letters() == []
    feed.ingester()
    feed.drain()
    assert [(one["value"], one["reason"]) for one in feed.letters()] == [
        (events[1].SerializeToString(), "SCORE_OVERFLOW")
    ]
    assert feed.totals() == {"ann": 0}


def test_a_letter_counts_once_however_it_is_replayed_and_sent_again(feed):
    ingester, feed.board = feed.ingester(), f"{feed.board}-late"
    feed.send(400, timestamp=1_600_000_000_000)
    feed.drain()
    assert feed.resend() == {"BOARD_NOT_FOUND": 400}  # too soon, so they come back
    feed.drain()
    assert len(feed.letters()) == 800

    feed.client.create_board(feed.board, operator="add")
    assert feed.resend("--dry-run") == {"BOARD_NOT_FOUND": 400}
    assert feed.totals() == {}
    feed.replay(ingester)
    assert feed.totals() == {}
    feed.resend()
    feed.check()
    assert feed.client.top(feed.board, 1, details=True).entries[0].time_us // 1000 == 1_600_000_000_000

    written = len(feed.letters())
    assert feed.resend() == {}
    assert feed.resend("--all") == {"BOARD_NOT_FOUND": written}
    feed.replay(ingester)
    feed.check()
    assert len(feed.letters()) == written
