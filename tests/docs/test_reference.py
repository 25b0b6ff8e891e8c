"""The reference has every command, call, method, reason and limit that the code has."""

import re

import pytest
import yaml

from rankband_core import errors, limits
from rankband_router.http.errors import status_of
from tests.docs.examples import ROOT
from tests.docs.reference import FOLDER, regenerated

UNITS = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}
# The page gives these in words, and not as the code's number.
IN_WORDS = {"SCORE_MIN", "SCORE_MAX", "TIME_MIN_US", "TIME_MAX_US", "FUTURE_MAX_US", "DURATION_MAX_S"}


@pytest.mark.parametrize("page", sorted(FOLDER.glob("*.md")), ids=lambda page: page.stem)
def test_what_is_generated_is_current(page):
    assert page.read_text() == regenerated(page.read_text()), "Run `make reference`."


def test_every_reason_is_listed_with_its_statuses():
    rows = re.findall(r"^\| (`.*?) \| `(\w+)` \| (\d+) \|", (FOLDER / "api.md").read_text(), re.MULTILINE)
    listed = {reason: (code, int(http)) for reasons, code, http in rows for reason in re.findall(r"\w+", reasons)}
    assert listed == {one: (errors.STATUS[one].name, status_of(errors.Failure(one, ""))) for one in errors.Reason}


def test_every_limit_is_listed_with_its_value():
    """On the page, a comment with the limit's name follows its number: `128<!--PLAYER_BYTES_MAX--> bytes`."""
    marks = re.findall(r"([\d,]+)( [KM]iB)?<!--(\w+)-->", (FOLDER / "limits.md").read_text())
    listed = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in marks}
    assert listed == {name: value for name, value in vars(limits).items() if name.isupper() and name not in IN_WORDS}


def test_every_alert_says_what_to_do_and_the_critical_ones_are_listed():
    [group] = yaml.safe_load((ROOT / "helm/files/alerts.yaml").read_text())["groups"]
    assert all(rule["annotations"]["description"] for rule in group["rules"])
    listed = re.findall(r"^\| `(Rankband\w+)`", (ROOT / "docs/operators/monitoring.md").read_text(), re.MULTILINE)
    assert set(listed) == {rule["alert"] for rule in group["rules"] if rule["labels"]["severity"] == "critical"}
