import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankband import format_score
from rankband_cli.failures import CommandError
from rankband_cli.transfer.spool import Spool
from tests.cli.transfer.reading import problems, read, reader_for, run

CLEAN = "player,score\nann,90\nZoë,-4\n"
ROWS = [("ann", 90, (), None, ""), ("Zoë", -4, (), None, "")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n  \n", "\n,,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", " ; ")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Scores, by player; final\n\n# Exported: 2020-03-18\nWho,What\n" + CLEAN,
        " Player ID ,SCORE \nann,90\nZoë,-4\n",
        "Points,Team,Username\n90,x,ann\n-4,y,Zoë\n",
        "name,player_id,kills,score\nA,ann,1,90\nB,Zoë,2,-4\n",
        '"player","score"\n"ann","90"\n"Zoë","-4"\n',
        "player,score,metadata\nann,90\nZoë,-4,\n",
        CLEAN + "Total,86\n\n",
        '{"player": "ann", "score": 90}\r\n\n{"score": "-4.0", "player": "Zo\\u00eb", "x": [1.5]}',
    ],
)
def test_a_file_reads_alike_however_it_was_saved(content):
    assert read(content) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_option(encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding) == ROWS
    with pytest.raises(CommandError, match=f"line {3 if encoding == 'cp1252' else 1} is not utf-8 .*--encoding"):
        read(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (" \n", {}, "the file is empty"),
        ("ann,90\nbob,70\n", {}, "line 1 looks like a row of data: add --no-header"),
        ("who,what\nbob,70\n", {}, "no player column in the header 'who', 'what': name it with --player"),
        ("Results\nplayer;laps\nann;3\n", {}, "no score column in the header 'player', 'laps'"),
        ("id,name,score\n1,ann,3\n", {}, "any of the columns 'id', 'name': choose with --player"),
        ("player,score,score\nann,1,2\n", {}, "rename one"),
        (CLEAN, {"time": "when"}, "no column is called 'when'"),
        (CLEAN, {"decimals": (0, 0)}, "no subscore_1 column"),
        ("player,score,subscore_1\nann,1,2\n", {}, "more subscores than the board"),
        (CLEAN + '"bob,7\ncy,3\n', {}, "line 4 has a stray or unclosed quote"),
        ('{"player": "ann", "score": 1.234}', {"mark": ","}, "leave out --decimal-mark"),
        pytest.param(CLEAN + "x" * 2_000_000, {}, "line 4 is over 1,048,576 characters", id="endless line"),
    ],
)
def test_an_unreadable_file_names_the_cause(content, options, message):
    with pytest.raises(CommandError, match=message):
        read(content, **options)


def test_every_bad_line_is_named():
    lines = [
        "Title",
        "player,score,time,metadata",
        'ok,1,2024-01-01,"two\nlines"',
        ",1,2024-01-01,",
        f"{'é' * 65},1,2024-01-01,",
        "a,n/a,2024-01-01,",
        "a,9223372036854775808,2024-01-01,",
        "a,1.5,2024-01-01,",
        "a,1,2999-01-01,",
        "a,1,0001-01-01,",
        "a,1,,",
        f"a,1,2024-01-01,{'m' * 1025}",
        "a,1,2024-01-01,x,y",
        f"{'é' * 64},1,2024-01-01,{'m' * 1024}",
    ]
    causes = [
        "empty",
        "130 bytes",
        "not a number",
        "range",
        "decimals",
        "future",
        "past",
        "empty",
        "1,025",
        "more cells",
    ]
    found = problems("\n".join(lines))
    assert [line for line, _ in found] == list(range(5, 15))
    for cause, (_, message) in zip(causes, found, strict=True):
        assert cause in message


def test_a_stray_line_is_quoted():
    assert problems(f"```csv\n{CLEAN}```\n") == [(5, "'```' is not a row of the table, as it has no ','")]


def test_bad_json_lines_are_named():
    lines = ['{"player": "a", "score": 1}', "[1]", '{"player": true, "score": 1}', '{"player": "a"}', "{" * 9]
    lines += ['{"player": "\\ud800", "score": 1}', '{"player": "a", "score": NaN}', '{"a":' * 50_000]
    assert [line for line, _ in problems("\n".join(lines))] == list(range(2, 9))


def test_json_numbers_keep_every_digit():
    content = '{"player": 7, "score": 90071992547409.93, "metadata": {"lap": 1.10, "n": 12345678901234567890123}}'
    assert read(content, decimals=(2,)) == [
        ("7", 9007199254740993, (), None, '{"lap":1.10,"n":12345678901234567890123}')
    ]


def test_a_key_that_first_appears_late_is_not_dropped():
    plain = '{"player": "a", "score": 1}\n' * 20
    assert run(reader_for(), plain + '{"player": "b", "score": 1, "metadata": "m"}', 64)[-1][6] == "m"
    with pytest.raises(CommandError, match="the keys change"):
        run(reader_for(), plain + '{"player": "b", "score": 1, "time": "2024-01-01"}', 64)


def test_a_column_named_as_the_score_is_not_also_the_time():
    assert read("player,time\nann,83.25\n", decimals=(2,), scores=["Time"]) == [("ann", 8325, (), None, "")]


def test_spaces_around_an_id_count_only_inside_quotes():
    assert [row[0] for row in read('player,score\n ann ,1\n" bob ",1\n" ",1\n')] == ["ann", " bob ", " "]


def test_a_player_may_be_called_total():
    assert read(CLEAN + "Total,85\n")[-1][:2] == ("Total", 85)


@pytest.mark.parametrize(
    ("content", "escaped", "player"),
    [
        ("player,score\n'007,1\n", None, "'007"),
        ("player,score\n'007,1\n", True, "007"),
        ("rank,player,score,time,metadata\n1,'007,1,2024-01-01T00:00:00Z,\n", None, "'007"),
        ("rank,player,score,time,metadata\n1,'007,1,2024-01-01T00:00:00.000000Z,\n", None, "007"),
        ("rank,player,score,time,metadata\n1,'007,1,2024-01-01T00:00:00.000000Z,\n", False, "'007"),
        ("rank,player,score,time,metadata\n1,'tis,1,2024-01-01T00:00:00.000000Z,\n", None, "'tis"),
    ],
)
def test_apostrophes_are_removed_only_from_an_export(content, escaped, player):
    assert read(content, escaped=escaped)[0][0] == player


def test_identity_follows_content_and_meaning():
    def identity(content, chunk_bytes=100, **options):
        reader = reader_for(**options)
        run(reader, content, chunk_bytes)
        return reader.identity()

    content = "match,player,score,kills\nm1,ann,1,2\nm1,bob,3,4\n"
    same = {identity(content), identity(content, 3), identity(content, scores=["SCORE"], order="dmy")}
    assert same == {identity(content.replace("\n", "\r\n"), 1)}
    assert len(same | {identity(content, scores=["kills"]), identity(content.replace("m1", "m2"))}) == 3


def test_memory_does_not_grow_with_the_file():
    def peak(blocks):
        chunks = [b"player,score\n", *[b"".join(b"player%d,5\n" % n for n in range(2_000))] * blocks]
        tracemalloc.start()
        try:
            with Spool() as spool:
                for rows in reader_for().rows(lambda: chunks):
                    spool.add(rows)
                assert spool.count == 2_000 * blocks
                return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(24) < 1.5 * peak(8)


TEXT = st.text(st.sampled_from(" \t\r\n\"',;=é🦊\x00\u2028a0") | st.characters(codec="utf-8"), max_size=8)
RECORDS = st.lists(st.tuples(TEXT.filter(bool), st.integers(-(2**63), 2**63 - 1), TEXT), min_size=1, max_size=12)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RECORDS, st.sampled_from([",", ";", "\t", "json"]), st.integers(0, 18), st.integers(1, 200), st.integers(0, 60))
def test_any_rows_come_back_with_their_lines_wherever_blocks_end(records, style, decimals, chunk_bytes, padding):
    out = io.StringIO(newline="")
    writer = csv.writer(out, delimiter=style[0], quoting=csv.QUOTE_ALL)
    if style != "json":
        writer.writerow(["player", "score", "metadata"])
        out.write("\n" * padding)
    expected = []
    for position, (player, score, metadata) in enumerate(records, 1):
        line = len(out.getvalue().encode().splitlines()) + 1
        expected.append((position, line, player, score, (), None, metadata, ""))
        text = format_score(score, decimals)
        if style == "json":
            out.write(f'{{"player": {json.dumps(player)}, "score": {text}, "metadata": {json.dumps(metadata)}}}\n')
        else:
            writer.writerow([player, text, metadata])
    reader = reader_for((decimals,), mark=".")
    assert run(reader, out.getvalue(), chunk_bytes) == expected
    assert not reader.problems.count
