"""Runs the benchmarks. Each section is a module with `run(options)`, which yields its figures as it measures them."""

import argparse
import importlib
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.figures import Options

SECTIONS = [
    "audit",
    "calls",
    "cluster",
    "features",
    "journal",
    "json_writes",
    "kafka",
    "ladders",
    "roles",
    "transfer",
    "trust",
]
# They take long: `leagues` has five times the players, and `scale` ten times.
NAMED_ONLY = ["leagues", "retention", "scale"]

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Times Rankband beside baselines, on loopback.")
parser.add_argument(
    "sections", nargs="*", metavar="SECTION", help=f"the default is {', '.join(SECTIONS)}; or {', '.join(NAMED_ONLY)}"
)
parser.add_argument("--only", default="", metavar="PATTERN", help="measure only the rows whose names match")
parser.add_argument("--players", type=int, default=1_000_000)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--seconds", type=float, default=5, help="of each round")
parser.add_argument("--podium-port", type=int, default=0, help="of a Podium's gRPC API on 127.0.0.1")
parser.add_argument("--nakama-port", type=int, default=0, help="of a Nakama with an `incr` leaderboard named bench")
parser.add_argument("--nakama-key", default="defaultencryptionkey", help="its session.encryption_key")
parser.add_argument("--peers-filled", action="store_true", help="the peers hold the players already")
parser.add_argument("--chart", type=Path, metavar="FILE", help="draw `calls` against the peers, as SVG")
arguments = vars(parser.parse_args())
sections = arguments.pop("sections") or SECTIONS
if unknown := set(sections) - {*SECTIONS, *NAMED_ONLY}:
    parser.error(f"no section is named {unknown.pop()}")
chart_file = arguments.pop("chart")
if chart_file and not ("calls" in sections and (arguments["podium_port"] or arguments["nakama_port"])):
    parser.error("--chart needs the section calls, and a peer's port")

figures = []
for section in sections:
    for figure in importlib.import_module(f"benchmarks.{section}").run(Options(**arguments)):
        print(figure, flush=True)
        figures.append(figure)
    if chart_file and section == "calls":
        chart_file.write_text(chart(figures))
