"""The rows of `cases`: written in place, or in a YAML, CSV or TSV file.

A table is read for the fields that its scenario has. They tell which row is the header, and which columns count.
"""

import csv
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from sandbox.config import yaml
from sandbox.config.load import MAX_FILE_BYTES, RELATIVE_PATHS, Source, beside, read_bytes
from sandbox.config.nodes import Node, Value
from sandbox.config.yaml import Unquoted, YamlError
from sandbox.errors import InputError

MAX_ROWS = 10_000
_LINES_SEARCHED = 1000
"""For the header."""
_LONGEST_HEADER = 10_000
_NO_ROW = "cases: the table has no row, so nothing would run. Add one"
_EXPECTED = "cases: expected a list of rows like {order: 1042}, or a .csv, .tsv or .yaml file"


@dataclass(frozen=True)
class Row:
    cells: Node
    typed: bool = True
    """A spreadsheet's cells are not: they are all text."""

    def whole(self, column: str) -> Node:
        cell = self.cells.mapping[column]
        if not self.typed and re.fullmatch(r"\[.*\]|\{(?!\{).*\}", str(cell.value), re.DOTALL):
            with suppress(YamlError):  # Like "[1] and [2]", which is text.
                return _at(cell, Node.of(Source(cell.file, yaml.parse(str(cell.value).encode()))))
        return cell


@dataclass(frozen=True)
class Wanted:
    """The fields of a scenario, for which a table is read."""

    needed: frozenset[str]
    """Those that only a column can fill."""
    possible: frozenset[str]
    """All that a column would fill."""

    def columns_among(self, headings: Sequence[str], header: Node) -> dict[str, str]:
        """For each field, its column."""
        alike: dict[str, list[str]] = defaultdict(list)
        for heading in headings:
            alike[folded(heading)].append(heading)
        columns = {}
        for name in sorted(self.possible):
            found = [heading for heading in alike[folded(name)] if self._serves(heading, name)]
            found.sort(key=lambda heading: heading != name)
            if len(found) > 1:
                spelt = (
                    f"are named '{name}'"
                    if found[0] == found[1]
                    else f"could be '{name}': {', '.join(found)}"
                )
                raise header.error(f"two columns {spelt}. Rename one")
            if found:
                columns[name] = found[0]
        return columns

    def _serves(self, heading: str, name: str) -> bool:
        """Whether a heading fills a field that it matches but for case, spaces and hyphens.

        `{{ ID }}` and `{{ id }}` may be a column and a tool's argument, so the heading `ID` then fills only the first.
        """
        is_taken = heading in self.possible and heading.isidentifier() and name.isidentifier()
        return heading == name or not (is_taken or _is_note(heading))


@dataclass(frozen=True)
class Table:
    cases: Node
    header: Node
    headings: list[str]
    """Of every column that is not marked as notes."""
    columns: dict[str, str]
    """By the field that each fills, the headings of those that are used."""
    unread_rows: Iterator[Row]

    @property
    def unused(self) -> list[str]:
        return [heading for heading in self.headings if heading not in self.columns.values()]

    def rows(self) -> list[Row]:
        """Each holds the used cells, under their fields."""
        rows = list(islice(self.unread_rows, MAX_ROWS + 1))
        if not rows:
            raise self.cases.error(_NO_ROW)
        if len(rows) > MAX_ROWS:
            raise self.cases.error(f"cases: a table has at most {MAX_ROWS:,} rows. Split it")
        for row in rows:
            for name in sorted(self.columns.keys() - row.cells.mapping.keys()):
                raise row.cells.error(f"this row lacks the column '{name}'. Give every row the same columns")
        return rows


def read_table(cases: Node, wanted: Wanted) -> Table:
    listed = cases
    if isinstance(cases.value, str):
        path = beside(cases.file.parent, cases.value)
        if not os.path.isfile(path):
            raise cases.error(f"cases: there is no file {path}. {RELATIVE_PATHS}")
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return _spreadsheet(cases, path, wanted)
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            raise cases.error(f"{_EXPECTED}. Save a spreadsheet as CSV UTF-8")
        listed = Node.of(Source.read(path))
    if not isinstance(listed.value, list):
        raise listed.error(_EXPECTED)
    if not listed.value:
        raise cases.error(_NO_ROW)
    columns: dict[str, str] = {}
    rows = []
    for row in listed.value[: MAX_ROWS + 1]:
        if not row.mapping:
            raise row.error(_EXPECTED)
        columns |= (own := wanted.columns_among(list(row.mapping), row))
        rows.append(Row(row.holding({name: row.mapping[heading] for name, heading in own.items()})))
    first = listed.value[0]
    return Table(cases, first, [name for name in first.mapping if not _is_note(name)], columns, iter(rows))


def folded(name: str) -> str:
    """A heading or a field without the differences that do not count: `Order ID` and `order-id` are `order_id`."""
    return "_".join(name.casefold().replace("-", " ").split())


def _at(cell: Node, node: Node) -> Node:
    """The node with the cell's file and line throughout."""
    value: Value = node.value
    if isinstance(value, dict):
        value = {name: _at(cell, item) for name, item in value.items()}
    elif isinstance(value, list):
        value = [_at(cell, item) for item in value]
    return cell.holding(value)


def _is_note(heading: str) -> bool:
    return heading.lower().startswith("x-")


def _spreadsheet(cases: Node, path: Path, wanted: Wanted) -> Table:
    text = _text_of(path)
    csv.field_size_limit(MAX_FILE_BYTES)
    skipped, delimiter = _find_header(text, "\t,;" if path.suffix.lower() == ".tsv" else ",;\t", wanted)
    records = _records(path, islice(io.StringIO(text, None), skipped, None), skipped, delimiter)
    header, headings = next(records, (None, []))
    if header is None:
        raise cases.error(_NO_ROW)
    columns = wanted.columns_among(headings, header)
    named = [heading for heading in headings if heading and not _is_note(heading)]
    return Table(cases, header, named, columns, _spreadsheet_rows(records, headings, columns, delimiter))


def _spreadsheet_rows(
    records: Iterable[tuple[Node, list[str]]], headings: list[str], columns: dict[str, str], delimiter: str
) -> Iterator[Row]:
    places = {name: headings.index(heading) for name, heading in columns.items()}
    width = max(place for place, heading in enumerate(headings, 1) if heading)
    for row, cells in records:
        if any(cells[width:]):
            raise row.error(f"this row has a cell under no column. Quote text that holds {delimiter!r}")
        if len(cells) == 1 < width and cells[0].startswith("#"):
            raise row.error(
                "this could be a comment or a case. Move it above the header, or give it every cell"
            )
        used = {name: cells[place] for name, place in places.items() if place < len(cells)}
        notes = [text for heading, text in zip(headings, cells, strict=False) if _is_note(heading)]
        if not any([*used.values(), *notes]):
            continue
        if all(folded(text) == folded(heading) for text, heading in zip(cells, headings, strict=False)):
            raise row.error("this row names the columns again. Keep one header")
        for name, text in used.items():
            if delimiter != "," and re.fullmatch(r"-?[\d.]+,\d+", text):
                raise row.error(f"{name}: '{text}' could be one of two numbers. Write it like 1234.5")
        yield Row(row.holding({name: row.holding(Unquoted(text)) for name, text in used.items()}), False)


def _text_of(path: Path) -> str:
    content = read_bytes(path, "a table")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the table as CSV UTF-8") from None
    if text.lstrip().startswith("```"):  # As copied from a chat. The opening fence is skipped like a title.
        text = text.rstrip().removesuffix("```")
    return re.sub(r"\Asep=.(?=[\r\n])", "", text)


def _find_header(text: str, delimiters: str, wanted: Wanted) -> tuple[int, str]:
    """How many lines are above it, and its delimiter. It is the first of the lines that name most fields."""
    needed, possible = ({folded(name) for name in names} for names in (wanted.needed, wanted.possible))
    lines = [line[:_LONGEST_HEADER] for line in islice(io.StringIO(text, None), _LINES_SEARCHED)]

    def likeness(candidate: tuple[int, str]) -> tuple[int, int, bool]:
        line, delimiter = candidate
        reader = csv.reader(lines[line : line + 3], delimiter=delimiter, skipinitialspace=True)
        record, below = next(reader, []), next(reader, [])
        cells = [folded(cell) for cell in record]
        # A title may be just a field's name, but it has no cells beside it.
        heads_columns = any(cells[1:]) and len(below) != 1
        return len(needed.intersection(cells)), len(possible.intersection(cells)), heads_columns

    return max(product(range(len(lines) or 1), delimiters), key=likeness)


def _records(
    path: Path, lines: Iterable[str], skipped: int, delimiter: str
) -> Iterator[tuple[Node, list[str]]]:
    """Where each row that is not empty begins, and its cells."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield Node(None, path, line), cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        remedy = 'Close the quote, and write a quote inside a cell as ""'
        raise InputError(f"{path}:{line}: this row can't be read ({error}). {remedy}") from None
