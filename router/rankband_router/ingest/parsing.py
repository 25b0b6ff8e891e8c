"""A record's value: a submission in protobuf, or in protobuf's JSON."""

import re
from codecs import BOM_UTF8

from google.protobuf.message import DecodeError

from rankband.v1.leaderboard_pb2 import Submission
from rankband_core import limits
from rankband_core.errors import invalid
from rankband_router.codec import proto_json

# In protobuf this would be a board's name of 123 bytes, or a field that no submission has.
_JSON = re.compile(rb"\s*\{")


def parse(value: bytes | None) -> Submission:
    if not value:
        raise invalid("event", "is empty")
    if len(value) > limits.KAFKA_EVENT_BYTES_MAX:
        raise invalid("event", f"is longer than {limits.KAFKA_EVENT_BYTES_MAX:,} bytes")
    value = value.removeprefix(BOM_UTF8)  # Editors write one, and no protobuf starts so.
    try:
        found: Submission = (
            proto_json.parse(value, Submission.DESCRIPTOR) if _JSON.match(value) else Submission.FromString(value)
        )
        return found
    except DecodeError:
        raise invalid("event", "is neither a JSON object nor a protobuf Submission") from None
    except ValueError as error:
        raise invalid("event", str(error)) from None
