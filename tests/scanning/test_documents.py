import io
import random
import sqlite3
import zipfile
from contextlib import closing, suppress

import pytest

from sandbox.scanning import documents
from sandbox.scanning.overlap import PartlyRead
from sandbox.timeline.user_files import is_common
from tests.runner.test_excerpts import READABLE

ROWS = [(f"Zoë {number}", number * -70_001, number + 0.5, None, number % 2) for number in range(900)]


def lines(content):
    """Those that are taken out of it. The first step is the file as it is."""
    steps = list(documents.Documents(is_common).steps(io.BytesIO(content)))[1:]
    return b"\n".join(text for text, _ in steps).decode(errors="replace").split("\n")


def stored(folder, name="a.db", setting="page_size = 4096", table=""):
    with closing(sqlite3.connect(folder / "a.db")) as database:
        database.execute(f"pragma {setting}")
        database.execute(f"create table t (a primary key, b, c, d, e) {table}")
        database.executemany("insert into t values (?, ?, ?, ?, ?)", ROWS)
        database.commit()
        return (folder / name).read_bytes()


@pytest.mark.parametrize(
    "how", [{}, {"setting": "page_size = 65536"}, {"name": "a.db-wal", "setting": "journal_mode = wal"}]
)
def test_each_row_of_a_database_is_a_line(tmp_path, how):
    assert {f"{a}\t{b}\t{c}\t{e}" for a, b, c, _, e in ROWS} <= set(lines(stored(tmp_path, **how)))


def test_so_is_each_row_of_a_table_without_row_ids(tmp_path):
    found = lines(stored(tmp_path, table="without rowid"))
    assert {f"{a}\t{b}\t{c}\t{e}" for a, b, c, _, e in ROWS} <= set(found)


def zipped(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


LETTER = {
    "word/document.xml": "<w:p><w:t>Zoë &amp; B</w:t><w:b/><w:t>o</w:t></w:p><w:p><w:t>left</w:t></w:p>"
}
SHEET = {
    "xl/sharedStrings.xml": "<sst><si><t>Bo</t></si><si><t>Zoë</t></si></sst>",
    "xl/worksheets/sheet1.xml": '<row><c t="s"><v>1</v></c><c><v>17</v></c><c t="s" s="2"><v>0</v></c></row>',
}


@pytest.mark.parametrize(("parts", "words"), [(LETTER, "Zoë & Bo left"), (SHEET, "Bo Zoë Zoë 17 Bo")])
def test_a_document_gives_its_words_in_order(parts, words):
    assert " ".join(lines(zipped(parts))).split() == words.split()


def test_a_document_that_unpacks_to_too_much_is_not_passed_over(monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 20)
    with pytest.raises(PartlyRead):
        lines(zipped(LETTER))


def test_a_damaged_file_gives_a_bounded_text_and_no_other_error(tmp_path):
    chance = random.Random(1)
    for whole in (stored(tmp_path)[:16_000], zipped(SHEET), *READABLE.values()):
        for _ in range(50):
            damaged = bytearray(whole)
            for at in chance.choices(range(len(whole)), k=len(whole) // 100 + 1):
                damaged[at] = chance.randrange(256)
            with suppress(PartlyRead):
                assert sum(map(len, lines(damaged))) < 4 * len(whole) + 20_000
