import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband_cli.transfer.escaping import escaped, unescaped


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        "+x",
        "-x",
        "@x",
        "\t=x",
        " =x",
        "'a",
        "007",
        "7656119800000000",
        "1e5",
        "$5",
        "(5)",
        "50%",
        "1/2",
        "TRUE",
        "#N/A",
        "SEPT2",
        "1-Mar",
        "3:05 pm",
    ],
)
def test_what_a_spreadsheet_would_interpret_gets_an_apostrophe(text):
    assert escaped(text) == "'" + text


@pytest.mark.parametrize(
    "text", ["ann", "p01", "e5", "mario1", "may", "星野", "🦊", "2pac", "550e8400-e29b", '{"lap": 3}']
)
def test_plain_text_is_left_alone(text):
    assert escaped(text) == text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("'=0e a\n", max_size=5))
def test_escaping_can_be_undone(text):
    assert unescaped(escaped(text)) == text
