"""`rankband-client` and the whole package, installed as users would and run outside the checkout."""

import json
import shutil
import sys
import tomllib

import pytest

from tests.deploy.chart import ROOT, succeed
from tests.deploy.sandbox import copy_source
from tests.harness.up import clean_environment

pytestmark = pytest.mark.timeout(600)
PROGRAM = """
import asyncio, importlib, pkgutil, sys
import rankband

for module in pkgutil.walk_packages(rankband.__path__, "rankband."):
    if module.name != "rankband.kafka":
        importlib.import_module(module.name)
assert rankband.__file__.startswith(sys.prefix)

address, board = sys.argv[1:]
with rankband.Client(address) as client:
    client.create_board(board, operator="add", windows=["daily"], exist_ok=True)
    client.update_board(board, public=True)
    client.submit_many(rankband.submission(board, player, 2**53 + 1) for player in ("ann", "bob"))
    with rankband.Submitter(client) as submitter:
        submitter.submit(board, "ann", 1)
    print([(entry.player, entry.score) for entry in client.entries(board)])
    try:
        client.top("absent")
    except rankband.RankbandError as error:
        print(error.reason)

async def main():
    async with rankband.AsyncClient(address) as client:
        print((await client.rank(board, "bob")).entry.rank)
        await client.delete_board(board)

asyncio.run(main())
"""
PRINTED = ["[('ann', 9007199254740994), ('bob', 9007199254740993)]", "BOARD_NOT_FOUND", "2"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The source as it is now, whether or not it has been committed."""
    folder = copy_source(tmp_path_factory.mktemp("git"))
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        succeed(*git, *words)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=repository / "client")
    [built] = folder.iterdir()
    return built


@pytest.fixture
def python(tmp_path):
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    yield lambda *words: succeed(tmp_path / "venv/bin/python", "-I", *words, cwd=tmp_path, env=clean_environment())
    shutil.rmtree(tmp_path / "venv")


def test_the_wheel_needs_only_grpc_and_any_protobuf_from_5_29(wheel, python, address, board_name):
    for version in ("5.29", "6", "7"):
        python("-m", "pip", "install", "--no-compile", wheel, f"protobuf=={version}.*")
        assert python("-W", "error", "-c", PROGRAM, address, board_name).splitlines() == PRINTED, version
    installed = {
        one["name"].lower().replace("_", "-") for one in json.loads(python("-m", "pip", "list", "--format=json"))
    }
    assert installed - {"pip", "setuptools"} == {"rankband-client", "grpcio", "protobuf", "typing-extensions"}


def test_the_client_is_installed_from_git_with_its_extras(repository, python, address, board_name):
    url = f"git+file://localhost{repository}#subdirectory=client"
    python("-m", "pip", "install", "--no-compile", f"rankband-client[kafka,signing] @ {url}")
    assert python("-c", PROGRAM, address, board_name).splitlines() == PRINTED
    python("-c", "import rankband.kafka, cryptography")


def test_the_client_resolves_for_windows(wheel, tmp_path):
    only = "--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"
    succeed(sys.executable, "-m", "pip", "download", *only, "--dest", tmp_path, f"{wheel}[kafka,signing]", "tzdata")
    assert len(list(tmp_path.glob("grpcio-*win_amd64.whl"))) == 1


def test_the_repository_gives_everything_from_git(repository, tmp_path, address):
    """With this environment's dependencies. test_kubernetes.py installs those too."""
    succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, f"git+{repository.as_uri()}")
    packages = {folder.name for folder in tmp_path.glob("rankband*") if (folder / "__init__.py").exists()}
    assert packages == {"rankband", *(f"rankband_{part}" for part in ("cli", "coordinator", "core", "node", "router"))}
    environment = clean_environment(PYTHONPATH=str(tmp_path), RANKBAND_ADDRESS=address)
    assert "boards" in json.loads(succeed(tmp_path / "bin/rankband", "board", "list", "--json", env=environment))


def test_both_packages_have_one_version():
    whole, client = (tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "client"))
    assert whole["version"] == client["version"]
    assert {need for needs in client["optional-dependencies"].values() for need in needs} <= set(whole["dependencies"])
