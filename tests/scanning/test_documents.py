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


def lines(content, reader=None):
    """Those that are taken out of it. The first step is the file as it is."""
    steps = list((reader or documents.Documents(is_common)).steps(io.BytesIO(content)))[1:]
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


def test_values_of_each_width_are_read_and_a_long_row_as_far_as_its_page_holds_it(tmp_path):
    numbers = [sign * 2**bits for bits in (6, 14, 22, 30, 46, 62) for sign in (1, -1)]
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as database:
        database.execute(f"create table t ({', '.join(f'c{n}' for n in range(150))})")
        for row in (numbers, [*numbers, "100%d", "long " * 2000, 7], range(150)):
            names = ", ".join(f"c{n}" for n in range(len(row)))
            database.execute(f"insert into t ({names}) values ({', '.join('?' * len(row))})", row)
    short, long, wide = lines((tmp_path / "a.db").read_bytes())[:3]
    assert (short, wide) == ("\t".join(map(str, numbers)), "\t".join(map(str, range(150))))
    assert long.startswith(f"{short}\t100%d\tlong long ")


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


def test_a_long_sheet_loses_no_cell():
    cells = '<c r="A1" t="s"><v>1</v></c><c><v>17</v></c>' * 20_000
    found = " ".join(lines(zipped(SHEET | {"xl/worksheets/sheet1.xml": cells}))).split()
    assert found.count("Zoë") == 20_001


def test_a_document_that_unpacks_to_too_much_is_not_passed_over(monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 20)
    with pytest.raises(PartlyRead):
        lines(zipped(LETTER))


def test_a_damaged_file_gives_a_bounded_text_and_no_other_error(tmp_path, request):
    chance, reader = random.Random(1), documents.Documents(is_common)
    request.addfinalizer(reader.close)
    for whole in (stored(tmp_path)[:16_000], zipped(SHEET), *READABLE.values()):
        for _ in range(50):
            damaged = bytearray(whole)
            for at in chance.choices(range(len(whole)), k=len(whole) // 100 + 1):
                damaged[at] = chance.randrange(256)
            with suppress(PartlyRead):
                assert sum(map(len, lines(damaged, reader))) < 4 * len(whole) + 20_000
