"""A user's page leaves mechanisms to the internals, and uses only words that the concepts page defines."""

import re

import pytest

from tests.docs.examples import PAGES, ROOT

DOCS = ROOT / "docs"
INTERNALS = [DOCS / "architecture.md", DOCS / "performance.md", *(DOCS / "internals").glob("*.md")]
INTERNAL_WORDS = "incarnation epoch seat seated fence fate tail dirty hedging edition shelf compare-and-swap histogram"
# The concepts page defines these for operators. A game developer does not need them.
CLUSTER_WORDS = "band slot home journal snapshot lease failover shard"
# The console draws a histogram, in the ordinary sense.
ALLOWED = {"console.md": {"histogram"}}


def used(words, page):
    prose = re.sub(r"```.*?```|`.*?`|\]\(.*?\)|<!--.*?-->", "", page.read_text(), flags=re.DOTALL)
    return {word for word in words.split() if re.search(rf"\b{word}(s|ed)?\b", prose, re.IGNORECASE)}


@pytest.mark.parametrize("page", [page for page in PAGES if page not in INTERNALS], ids=lambda page: page.stem)
def test_a_users_page_has_no_word_of_the_internals(page):
    for_developers = page.parent.name == "guides" or page.stem in ("README", "tutorial")
    found = used(f"{INTERNAL_WORDS} {CLUSTER_WORDS if for_developers else ''}", page)
    assert found <= ALLOWED.get(page.name, set())


def test_the_words_of_a_cluster_are_defined():
    defined = " ".join(re.findall(r"\*\*(.*?)\*\*", (DOCS / "concepts.md").read_text())).split()
    assert set(CLUSTER_WORDS.split()) <= set(defined)


def test_the_index_lists_every_page():
    listed = {DOCS / path for path in re.findall(r"\]\((.*?)\)", (DOCS / "README.md").read_text())}
    assert listed == set(DOCS.rglob("*.md")) - {DOCS / "README.md"}
