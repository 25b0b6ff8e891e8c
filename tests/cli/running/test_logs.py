import json
import logging

import pytest

from rankband_cli.running.logs import JsonFormatter, TextFormatter

TEXTS = ['ann"}\n{"level": "error', "\x1b[2J\x9b\r", "\u2028\u202e%s{0}", "\udcff"]


def record(text, error=None):
    return logging.LogRecord("rankband_node", logging.WARNING, "", 0, "refused %s", (text,), error)


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_users_text_stays_in_its_line_and_its_field(text):
    line = JsonFormatter("node-1").format(record(text, (ValueError, ValueError(text), None)))
    assert line.isascii() and line.isprintable()
    fields = json.loads(line)
    assert fields.pop("time").endswith("+00:00")
    assert fields.pop("exception").startswith("ValueError: ")
    assert fields == {
        "level": "warning",
        "process": "node-1",
        "logger": "rankband_node",
        "event": "refused %s",
        "message": f"refused {text}",
    }
    assert TextFormatter("node-1").format(record(text)).isprintable()
