"""A server's log, on standard error. In either format, no user's text can start a line or steer a terminal."""

import json
import logging
from datetime import UTC, datetime

from rankband_cli.output.text import printable

_PACKAGES = ("rankband_core", "rankband_router", "rankband_node", "rankband_coordinator", "rankband_cli")


class TextFormatter(logging.Formatter):
    def __init__(self, name: str) -> None:
        super().__init__(f"%(asctime)s %(levelname)s {name}: %(message)s", "%Y-%m-%dT%H:%M:%S%z")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class JsonFormatter(logging.Formatter):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._name,
            "logger": record.name,
            "event": str(record.msg),  # before its values are put in, so that lines can be grouped by it
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def start_log(name: str, level: str, log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(name) if log_format == "json" else TextFormatter(name))
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(level.upper())
    # The driver logs a traceback for each failure that the store then reports in one line.
    logging.getLogger("cassandra").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
