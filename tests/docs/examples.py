"""The shell and Python blocks of the manual, and which of them can run against `rankband up`."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# A block that matches one of these is left out. Every other block runs, in the order of its page.
LEFT_OUT = {
    "it builds or tests the project": r"^make |^\.venv/bin/|^pip ",
    "it starts a service of its own": r"^rankband (up|serve)\b",
    "it is a load test": r"^rankband bench\b",
    "it needs a cluster of separate nodes": r"\bnode-4\b",
    "it needs Kubernetes": r"\b(docker|kubectl|helm) ",
    "it needs Kafka": r"kafka|^rankband ingest ",
    "it needs Cassandra": r"cassandra://",
    "it needs grpcurl": r"^grpcurl ",
    "it calls another machine": r"example\.com",
}


class Block(NamedTuple):
    line: int
    language: str
    text: str

    @property
    def runs(self):
        code = re.sub(r"(^|\s)#.*", "", self.code)
        return not any(re.search(pattern, code, re.MULTILINE) for pattern in LEFT_OUT.values())

    @property
    def code(self):
        if self.language != "console":
            return self.text
        return "".join(re.findall(r"^\$ (.*\n)", self.text, re.MULTILINE))

    @property
    def shown_output(self):
        return re.findall(r"^(?!\$ ).+", self.text, re.MULTILINE) if self.language == "console" else []


def blocks(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start()) + 1, *found.groups())
        for found in re.finditer(r"^```(sh|bash|shell|console|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    ]
