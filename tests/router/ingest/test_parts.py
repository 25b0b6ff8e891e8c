"""The parts of an ingester that need no broker. The rest is in tests/kafka."""

import pytest
from confluent_kafka import Uuid
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

from rankband import Submission
from rankband_core.errors import Failure, Misconfigured, Reason
from rankband_router.ingest.broker import id_text
from rankband_router.ingest.events import Lane
from rankband_router.ingest.parsing import parse
from rankband_router.ingest.progress import Watermark
from rankband_router.ingest.settings import KafkaSettings, parse_properties

SCORES = st.integers(-(2**63), 2**63 - 1)
SUBMISSIONS = st.builds(
    Submission,
    board=st.from_regex(r"[a-z0-9]{1,64}", fullmatch=True),
    player=st.text(),
    score=SCORES,
    subscores=st.lists(SCORES, max_size=3),
    time_us=st.none() | SCORES,
    event_id=st.text(),
    signature=st.binary(),
    segments=st.lists(st.text(), max_size=2),
)


@given(SUBMISSIONS, st.booleans())
def test_both_forms_give_the_same_submission(submission, snake_case):
    assert parse(submission.SerializeToString()) == submission
    assert parse(MessageToJson(submission, preserving_proto_field_name=snake_case).encode()) == submission


def test_json_may_be_a_file_as_windows_saves_it():
    assert parse('{"board": "b", "score": 3}\r\n'.encode("utf-8-sig")) == Submission(board="b", score=3)


@given(st.binary(), st.sampled_from([b"", b"{", b'{"score":', b'{"score":"', b'{"subscores":[', b'{"player":"']))
def test_any_bytes_are_a_submission_or_invalid(data, start):
    try:
        assert isinstance(parse(start + data + b"}"), Submission)
    except Failure as failure:
        assert failure.reason is Reason.INVALID_FIELD


@pytest.mark.parametrize(
    "fields",
    [
        '"score": 9007199254740993.0',
        '"score": "9007199254740993.0"',
        '"score": "1.5"',
        '"score": 9223372036854775808',
        '"score": true',
        '"score": [1]',
        '"subscores": "12"',
        '"segments": "eu"',
        '"player": 7',
        '"player": "\\ud800"',
        pytest.param('"score": ' + "[" * 30_000, id="deep"),
    ],
)
def test_json_is_never_rounded_or_guessed_at(fields):
    with pytest.raises(Failure, match="event: "):
        parse(f'{{"board": "b", {fields}}}'.encode())


def test_the_watermark_follows_a_group_that_is_always_behind():
    watermark = Watermark()
    for second in range(1, 5_000):
        watermark.sample(second, {("t", 0): 10 * second, ("t", 1): 4})
        watermark.advance({("t", 0): 5 * second, ("t", 1): 4})
        assert watermark.through_us <= second / 2
    assert watermark.through_us > 1_000
    watermark.advance({("t", 0): 10 * second, ("t", 1): 4})
    assert watermark.through_us == second


def test_the_watermark_does_not_wait_for_offsets_that_were_truncated():
    watermark = Watermark()
    watermark.sample(1, {("t", 0): 100})
    watermark.sample(2, {("t", 0): 60})
    watermark.advance({("t", 0): 60})
    assert watermark.through_us == 2


def test_a_topic_without_an_id_is_refused():
    assert id_text("scores", Uuid(0, 1)) == "AAAAAAAAAAAAAAAAAAAAAQ"
    with pytest.raises(Misconfigured, match="gives the topic scores no id"):
        id_text("scores", Uuid(0, 0))


def test_settings_cannot_undo_the_guarantees_and_errors_quote_no_secret():
    assert parse_properties("# login\r\n\r\nsasl.password = a=b \r\n") == {"sasl.password": "a=b"}
    for line in ("s3cret", "sasl.password: s3cret==", "sasl.password s3cret=="):
        with pytest.raises(Misconfigured, match=r"^--kafka-config: line 2 is not NAME=VALUE$"):
            parse_properties(f"\n{line}")
    with pytest.raises(Misconfigured, match=r"remove isolation\.level"):
        KafkaSettings("127.0.0.1:9092", ("scores",), properties={"isolation.level": "read_uncommitted"})


def test_the_next_reader_counts_on_within_a_millisecond():
    first, second = Lane("scores", ":id:0"), Lane("scores", ":id:0")
    assert [first.stamp_us(time_ms) for time_ms in (7, 8, 7)] == [7_000, 8_000, 7_001]
    second.resume(first.note())
    assert [second.stamp_us(time_ms) for time_ms in (8, 7, 9)] == [8_001, 7_002, 9_000]
    for time_ms in range(1_700_000_000_000, 1_700_000_020_000):
        assert (second.stamp_us(time_ms), second.stamp_us(time_ms)) == (time_ms * 1000, time_ms * 1000 + 1)
    assert len(second.note()) < 1_000  # A broker takes 4,096 bytes with an offset.
