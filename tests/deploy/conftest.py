"""The console's tests share one Chromium, and one service with auth on."""

import shutil
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from rankband import Client
from rankband.v1.coordinator_pb2 import ResumeRequest, ResumeResponse
from tests.deploy.browser import DESKTOP
from tests.harness.tokens import SECRET, token
from tests.harness.up import Up

# Chromium would otherwise call its makers as it starts.
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def pytest_collection_modifyitems(items):
    """The browser's tests go last, as Playwright keeps the thread's event loop for as long as it runs."""
    items.sort(key=lambda item: "browser" in item.fixturenames)


@pytest.fixture(scope="session")
def service(service):
    """With its balancer running, as the console has a notice while that is paused."""
    with Client(service.address, token="") as client:
        client.call(ResumeRequest(), ResumeResponse)
    return service


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "The console's test needs chromium on PATH. make test-deploy installs it."
    with sync_playwright() as driver, closing(driver.chromium.launch(executable_path=program, args=QUIET)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails a test in which a script threw, the policy blocked something, or a request left the router.

    It also fails unless the page called just the methods that the test lists in `page.writes`.
    """
    with closing(browser.new_page(viewport=DESKTOP, ignore_https_errors=True)) as page:
        page.set_default_timeout(60_000)
        complaints, sent, page.writes = [], [], []
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda line: line.text.startswith("Failed to load") or complaints.append(line.text))
        page.on("request", lambda request: sent.append((request.method, request.url)))
        yield page
    assert not complaints
    assert {urlsplit(url).hostname for _, url in sent} == {"127.0.0.1"}
    assert not [url for _, url in sent if "eyJ" in url], "a token was in a URL"
    assert [url.rpartition("/")[2] for method, url in sent if method != "GET"] == page.writes


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    """It has the public board `open` and the private `shut`, and its `admin` is a client."""
    with (
        Up(tmp_path_factory.mktemp("secured"), "--shards", 1, RANKBAND_AUTH_SECRET=SECRET) as up,
        Client(up.address, token=token("admin", "root")) as up.admin,
    ):
        for name, public in (("open", True), ("shut", False)):
            up.admin.create_board(name, public=public)
            up.admin.submit(name, f"{name}-winner", 1)
        yield up
