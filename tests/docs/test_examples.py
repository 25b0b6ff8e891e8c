"""Runs the manual's examples as they are written, each page against a new `rankband up`."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from rankband import Client
from rankband_cli.main import app
from tests.docs import givens
from tests.docs.examples import PAGES, ROOT, blocks
from tests.harness.up import Up, clean_environment

# A watch never ends, so the reader stops it once it has shown something.
SHELL = """
set -euo pipefail
briefly() { rm -f shown; "$@" >shown & until [ -s shown ]; do kill -0 $!; sleep 0.05; done; kill $!; }
"""
RECIPES = ROOT / "docs/guides/recipes.md"
TUTORIAL = ROOT / "docs/tutorial.md"
RANKBAND = typer.main.get_command(app)
# A tier such as gold=score:1500 is no address.
ADDRESS = re.compile(r"(?<=://)[^/\s'\"]+|\b(?!(?<==)score:)[a-z0-9.-]*[a-z.][a-z0-9.-]*:\d{4,5}\b")


def follow(page, up, folder):
    """Returns what the blocks printed."""
    folder.mkdir()
    (folder / ".venv").symlink_to(sys.prefix)
    with ExitStack() as stack:
        client = stack.enter_context(Client(up.address, token=""))
        given = givens.BY_PAGE.get(page.stem)
        swaps = (given and given(client, folder, stack)) or {}
        swaps |= {"127.0.0.1:7420": up.address, "127.0.0.1:7421": up.url.removeprefix("http://")}
        swaps["rankband-data"] = str(up.data)
        return "".join(run(block, page, swaps, up, folder) for block in blocks(page) if block.runs)


def run(block, page, swaps, up, folder):
    where, code = f"{page.name}:{block.line}", block.code
    for words, instead in swaps.items():
        code = code.replace(words, instead)
    strangers = set(ADDRESS.findall(code)) - set(swaps.values())
    assert not strangers, f"{where} names a server that this test did not start. See LEFT_OUT in examples.py."
    if block.language == "python":
        command = [sys.executable, "-c", code if "Client(" in code else givens.PYTHON + code]
    else:
        command = ["bash", "-c", SHELL + re.sub(r"^(?=.* --watch\b)", "briefly ", code, flags=re.MULTILINE)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(RANKBAND_ADDRESS=up.address, PATH=path, no_proxy="*")
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as reader, open(terminal) as stdin:
        reader.write(b"y\n" * 10)  # To each "Really ...?"
        done = subprocess.run(
            command, stdin=stdin, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 0, f"{where} failed:\n{done.stdout}{done.stderr}"
    assert set(block.shown_output) <= set(done.stdout.splitlines()), f"{where} prints:\n{done.stdout}"
    return done.stdout


def test_the_quick_start_and_the_tutorial(tmp_path):
    readme = PAGES[0]
    assert re.findall(r"^make (\w+)", blocks(readme)[0].code, re.MULTILINE) == ["run", "test"]
    [flags] = re.findall(r"^run:.*\n\t\S+/rankband up(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    with Up(tmp_path, *flags.split()) as up:
        printed = follow(readme, up, tmp_path / "reader")
        assert f"{up.url}/console/" in up.output()
        follow(TUTORIAL, up, tmp_path / "learner")
    assert printed.endswith("#2 to #1 of 2\n")
    winners = (tmp_path / "learner/winners.csv").read_text().splitlines()[1:]
    assert [line.split(",")[1] for line in winners] == ["ann", "bob", "cy"]


def test_the_recipes(tmp_path):
    with Up(tmp_path, "--shards", 1) as up:
        printed = follow(RECIPES, up, tmp_path / "reader").splitlines()
    assert {"#3 to #2, top 67%", "track:monza 1:01.250 #1 of 2", "track:spa 1:44.125 #1 of 1"} <= set(printed)
    assert {"['unplaced', 'unplaced', 'unplaced', 'unplaced', 'champion']", "ann starts S2 on 1537"} <= set(printed)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[1:] if page not in (RECIPES, TUTORIAL) and any(block.runs for block in blocks(page))],
    ids=lambda page: page.stem,
)
def test_the_examples_of_a_page(page, tmp_path):
    with Up(tmp_path, "--shards", 3 if "node-" in page.read_text() else 1) as up:
        follow(page, up, tmp_path / "reader")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_that_are_left_out_name_real_options(page):
    for block in blocks(page):
        for line in [] if block.runs else re.findall(r"^rankband (.*)", block.code, re.MULTILINE):
            command, words = RANKBAND, shlex.split(line, comments=True)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}, path
