"""Importing a file again on an `add` board, after it has grown or with other options."""

import json
import re

import pytest

from rankband import RankbandError, submission
from rankband.v1 import admin_pb2 as api
from rankband_cli.transfer import importing
from rankband_cli.transfer.spool import LANES, crc32

GOALS = [("ann", 1), ("bob", 2), ("ann", 1), ("cy", 7), ("ann", 1)]
STYLES = {
    "csv": lambda rows: "player,score\n" + "\n".join(f"{player},{score}" for player, score in rows),
    "totals": lambda rows: f"As of row {len(rows)}\n{STYLES['csv'](rows)}\nTotal,{sum(row[1] for row in rows)}\n",
    "lines": lambda rows: "".join(json.dumps({"player": player, "score": score}) + "\n" for player, score in rows),
    "list": lambda rows: json.dumps({"rows": [{"player": player, "score": score} for player, score in rows]}),
}
log = STYLES["csv"]


@pytest.fixture
def board(new_board):
    return new_board(operator="add")


@pytest.fixture
def counts(command, saved, board):
    def counts(text, *flags):
        report = json.loads(command("import", board, saved(text), "--json", *flags).out)
        return report["imported"], report["duplicates"]

    return counts


@pytest.mark.parametrize("block_bytes", [7, 1 << 16])
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_only_the_new_rows_of_a_log_count(counts, board, standings, style, block_bytes, monkeypatch):
    monkeypatch.setattr(importing, "BLOCK_BYTES", block_bytes)
    assert [counts(style(GOALS[:size]), "--grown") for size in (2, 3, 5, 3, 2, 5)] == [
        (2, 0),
        (1, 2),
        (2, 3),
        (0, 3),
        (0, 2),
        (0, 5),
    ]
    assert standings(board) == [("cy", 7), ("ann", 3), ("bob", 2)]
    assert counts(style(GOALS), "--again", "replay") == (5, 0)


@pytest.mark.parametrize("block_bytes", [7, 1 << 16])
@pytest.mark.parametrize(
    ("header", "rows", "telling"),
    [
        ("player,score", ["ann,1"], False),
        ("player,score", [f"p{n},{n}" for n in range(9)], False),
        ("player,score", [f"p{n},1" for n in range(30)], False),
        ("player,score,date", ["ann,1,2025-03-01", "bob,2,2025-03-01"], False),
        ("player,score", [f"p{n},{n}" for n in range(10)], True),
        ("player,score,date", ["ann,1,2025-03-01", "bob,1,2025-03-02"], True),
    ],
)
def test_a_start_that_could_be_chance_is_asked_about(
    command, saved, counts, board, header, rows, telling, block_bytes, monkeypatch
):
    monkeypatch.setattr(importing, "BLOCK_BYTES", block_bytes)
    text = "\n".join([header, *rows, ""])
    longer = text + ("zed,5,2025-03-03" if "date" in header else "zed,5")
    counts(text)
    if not telling:
        done = command("import", board, saved(longer))
        assert (done.status, "--grown" in done.err, "--again" in done.err) == (1, True, True)
        assert counts(longer, "--again", "next") == (len(rows) + 1, 0)
    assert counts(longer, *["--grown"] * (not telling)) == (1, len(rows))


def test_a_file_that_only_begins_alike_counts_and_says_so(command, saved, counts, board, standings):
    counts(log(GOALS[:2]))
    assert "every row counts" in command("import", board, saved(log([GOALS[0], ("cy", 7)]))).out
    assert standings(board) == [("cy", 7), ("bob", 2), ("ann", 2)]


@pytest.mark.parametrize(
    ("start", "added"),
    [
        ("player,score\nann,1\nbob,2\n", "ann,{}\n"),
        ("Cup\r\nplayer,score\r\nann,1\r\nbob,2", "\r\nann,{}"),
        ('player,score,date,meta\nann,1,2025-03-01,\nbob,2,2025-03-01,"a\nb"\n\n', "ann,{},2025-03-02,\n"),
        (STYLES["lines"](GOALS[:2]), '{{"player": "ann", "score": {}}}\n'),
    ],
)
def test_a_log_that_the_first_release_imported_grows(
    command, saved, counts, board, standings, start, added, monkeypatch
):
    with monkeypatch.context() as patch:
        # That release sent the same id, and no file.
        patch.setattr(importing.Import, "_continue", lambda *_: [])
        counts(start)
    assert counts(start + added.format(4), "--grown") == (1, 2)
    assert "went on differently" in command("import", board, saved(start + added.format(5)), "--grown").err
    assert counts(start + added.format(4) * 2, "--grown") == (1, 3)
    assert standings(board) == [("ann", 9), ("bob", 2)]


def test_a_file_of_the_first_release_that_gained_a_line_end_counts_once(counts, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(importing.Import, "_continue", lambda *_: [])
        counts(log(GOALS))
    assert counts(log(GOALS) + "\n") == (0, 5)


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("mended", [[], [("dan", 4)]])
def test_a_copy_with_its_bad_row_mended_or_deleted_stops(command, saved, counts, board, standings, place, mended):
    before, after = GOALS[:place], GOALS[place:2]
    assert counts(log([*before, ("dan", "DNF"), *after]), "--skip-bad-rows") == (2, 0)
    done = command("import", board, saved(log([*before, *mended, *after])))
    assert (done.status, "corrected copy" in done.err) == (1, True)
    assert standings(board) == [("bob", 2), ("ann", 1)]


def test_a_file_that_was_saved_again_counts_once(counts):
    assert [counts(log(GOALS)), counts(log(GOALS).replace(",", ";") + "\n\n")] == [(5, 0), (0, 5)]


def test_another_match_with_the_same_result_counts(counts):
    for text in ("match,player,score\nm{},ann,1\n", "Match {}\nplayer,score\nann,1\n"):
        assert [counts(text.format(1)), counts(text.format(2))] == [(1, 0), (1, 0)]


def test_a_log_that_went_on_differently_stops(command, saved, counts, board):
    counts(log(GOALS[:2]))
    counts(log(GOALS[:4]), "--grown")
    done = command("import", board, saved(log([*GOALS[:2], ("dan", 1)])))
    assert (done.status, "first 2 rows, in a file that went on differently" in done.err) == (1, True)


def test_bad_rows_stop_an_import_unless_they_are_skipped(command, saved, board, standings):
    text = "name,score\nann,9\nbob,DNF\n,\n,x\ncy,1.5\ndan,1,2\neve,3\n"
    assert "--skip-bad-rows" in command("import", board, saved(text)).err
    done = command("import", board, saved(text), "--skip-bad-rows")
    assert (done.status, done.err) == (0, "")
    listed = done.out.partition("Left out 4 bad rows:\n")[2].splitlines()
    assert [line.split(":")[0] for line in listed] == ["line 3", "line 5", "line 5", "line 6", "line 7"]
    # Neither would count only the rows that were left out.
    assert "read them differently" in command("import", board, saved(text), "--skip-bad-rows", "--round").err
    assert "corrected copy" in command("import", board, saved(text.replace("DNF", "4")), "--skip-bad-rows").err
    report = json.loads(command("import", board, saved(text + "ann,1\n"), "--skip-bad-rows", "--grown", "--json").out)
    assert (report["rows"], report["imported"], report["skipped"]) == (3, 1, 4)
    assert standings(board) == [("ann", 10), ("eve", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("name;score\nann;9\nbob;x\ncy;1.234\n", "line 4: .*--decimal-mark"), ("name,score\nann,x\n", "No row is good")],
)
def test_skipping_hides_no_misreading(command, saved, board, standings, text, message):
    done = command("import", board, saved(text), "--skip-bad-rows")
    assert done.status == 1
    assert re.search(message, done.err)
    assert standings(board) == []


# The ids are those that the first release gave these files on these boards.
@pytest.mark.parametrize(
    ("name", "header", "cell", "import_id"),
    [
        ("first-release-1", "date", "2025-03-01", "086f35cd997aeba6026d1b2b605bfd14"),
        ("first-release-2", "SubmissionDate", "2025-03-01", "e793a51db8fc3a76a8c02062bc405477"),
        ("first-release-3", "date", "202503011030", "93937b64f2eeff7870970b18dcfc5d18"),
    ],
)
def test_an_import_that_the_first_release_began_is_finished(
    command, client, saved, standings, name, header, cell, import_id
):
    client.create_board(name, operator="add")
    client.call(api.BeginImportRequest(board=name, import_id=f"import/{import_id}"), api.BeginImportResponse)
    client.submit_many([submission(name, "ann", 1, position=1)], source=f"import/{import_id}/{crc32(b'ann') % LANES}")
    text = f"player,score,{header}\nann,1,{cell}\nbob,2,{cell}\n"
    assert command("import", name, saved(text)).status == 0
    assert standings(name) == [("bob", 2), ("ann", 1)]
    assert command("import", name, saved(f"{text}ann,4,{cell}\n"), "--grown").status == 0
    assert standings(name) == [("ann", 5), ("bob", 2)]


@pytest.mark.parametrize("file", [api.ImportedFile(rows=1), api.ImportedFile(series=b"s", source="x" * 600)])
def test_the_service_bounds_what_it_keeps_of_a_file(client, board, file):
    with pytest.raises(RankbandError, match="bytes"):
        client.call(api.BeginImportRequest(board=board, import_id="x", file=file), api.BeginImportResponse)
