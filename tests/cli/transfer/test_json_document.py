import json
import tracemalloc

import pytest

from rankband_cli.failures import CommandError
from tests.cli.transfer.reading import problems, read, reader_for, run

ITEMS = [{"name": "ann", "score": 9, "laps": [{"n": 1}]}, {"name": "Zoë", "score": "4"}]


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(
    "document",
    [
        ITEMS,
        {"standings": ITEMS},
        {"name": "Cup", "total": 2, "tags": ["a"], "errors": [], "rows": ITEMS, "next": {"page": 2}},
        {"data": {"a.b": ITEMS}},
        {"item": ITEMS},
    ],
)
def test_the_one_list_of_objects_is_read(document, indent):
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    for chunk_bytes in (1, 1 << 16):
        assert [row[1:4] for row in run(reader_for(), "\ufeff" + text, chunk_bytes)] == [(1, "ann", 9), (2, "Zoë", 4)]
    assert len(read(text.encode("utf-16"), encoding="utf-16")) == 2


def test_escapes_are_read_wherever_blocks_end():
    names = ["fox🦊", "\\ud800 is only text"]
    assert [row[2] for row in run(reader_for(), json.dumps([{"id": name, "xp": 1} for name in names]), 1)] == names


def test_items_may_have_a_line_each():
    assert len(read('{"rows": [{"name": "ann", "score": 9}\n,{"name": "bob", "score": 4}\n]}')) == 2


@pytest.mark.parametrize(("key", "items"), [("player", ITEMS), ("name", []), ("name", [{"lap": 1}])])
def test_one_line_of_json_lines_may_hold_a_list(key, items):
    assert [row[:2] for row in read(json.dumps({key: "cy", "score": 7, "more": items}))] == [("cy", 7)]


@pytest.mark.parametrize("text", ["[]", '{"standings": []}', '{"name": "Cup", "total": 0, "rows": []}'])
def test_an_empty_list_has_no_rows(text):
    assert read(text) == []


def test_numbers_keep_every_digit():
    text = '[{"id": 76561197960287930123, "score": 90071992547409.93, "meta": {"lap": 1.10}}]'
    assert read(text, decimals=(2,)) == [("76561197960287930123", 9007199254740993, (), None, '{"lap":1.10}')]


def test_bad_items_are_named_by_their_place():
    assert [line for line, _ in problems('[{"name": "a", "score": 1}, 7, {"name": "b", "score": null}]')] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"men": [{"name": "a"}], "women": [{"name": "b"}]}', "several lists of objects, such as 'men' and 'women'"),
        ('{\n"ann": 9,\n"bob": 4\n}', "no list of objects"),
        ('[["ann", 9]]', "no list of objects"),
        ('[{"name": "a", "score": 1}, {"name": "b", "sco', "cannot be read at or after item 2"),
        ('[{"name": "a", "score": 1}]\n[{"name": "b", "score": 1}]', "cannot be read"),
        ('[{"name": "a", "score": NaN}]', "cannot be read"),
        ('[{"name": "a", "score": 1e99999999999999999999}]', "cannot be read"),
        ('[{"name": "a\\ud800", "score": 1}]', "half of a character"),
        ('[{"name": "a\\udc00", "score": 1}]', "cannot be read|half of a character"),
        (b'[{"name": "Zo\xeb", "score": 1}]', "--encoding"),
        pytest.param('[{"a":' * 50_000, "nested over 100 deep", id="deep"),
        pytest.param('[{"a":"' + "x" * 2_000_000, "over 1,048,576 characters", id="endless"),
    ],
)
def test_an_unreadable_document_names_the_cause(text, message):
    with pytest.raises(CommandError, match=message):
        read(text)


def test_memory_does_not_grow_with_a_document_on_one_line():
    def peak(blocks):
        item = b'{"name":"ann","score":5,"note":"%s"}' % (b"x" * 300)
        chunks = [b'{"rows":[', *[(item + b",") * 200] * blocks, item + b"]}"]
        tracemalloc.start()
        try:
            assert sum(1 for rows in reader_for().rows(lambda: chunks) for _ in rows) == 200 * blocks + 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(80) < 1.5 * peak(20)


def test_a_wrapper_may_share_its_line_with_the_first_item():
    text = '{"rows": [{"name": "a]", "score": 1},\n  {"name": "b", "score": 2}]}\n'
    assert [row[:2] for row in read(text)] == [("a]", 1), ("b", 2)]
    assert [row[:2] for row in read('{"name": "[a", "score": 1}\n' * 2)] == [("[a", 1)] * 2
