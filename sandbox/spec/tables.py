"""The rows of `cases`: written in place, or in a YAML, CSV or TSV file."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sandbox.errors import InputError
from sandbox.spec import yaml_tree
from sandbox.spec.loading import MAX_FILE_BYTES, Source, beside, read_bytes
from sandbox.spec.nodes import Node, Value
from sandbox.spec.yaml_errors import YamlError
from sandbox.spec.yaml_tree import Unquoted

MAX_ROWS = 10_000
_COLUMN = re.compile(r"[A-Za-z_]\w*|x-.*")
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
                return _at(cell, Node.of(Source(cell.file, yaml_tree.parse(str(cell.value).encode()))))
        return cell


def _at(cell: Node, node: Node) -> Node:
    value: Value = node.value
    if isinstance(value, dict):
        value = {name: _at(cell, item) for name, item in value.items()}
    elif isinstance(value, list):
        value = [_at(cell, item) for item in value]
    return cell.holding(value)


def rows_of(cases: Node) -> list[Row]:
    rows = list(islice(_rows(cases), MAX_ROWS + 1))
    if not rows:
        raise cases.error("cases: the table has no row, so nothing would run. Add one")
    if len(rows) > MAX_ROWS:
        raise cases.error(f"cases: a table has at most {MAX_ROWS:,} rows. Split it")
    return rows


def _rows(cases: Node) -> Iterator[Row]:
    if isinstance(cases.value, str):
        path = beside(cases.file.parent, cases.value)
        if not os.path.isfile(path):
            raise cases.error(
                f"cases: there is no file {path}. Paths are relative to the file that names them"
            )
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            yield from _spreadsheet(path)
            return
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            raise cases.error(f"{_EXPECTED}. Save a spreadsheet as CSV UTF-8")
        cases = Node.of(Source.read(path))
    if not isinstance(cases.value, list):
        raise cases.error(_EXPECTED)
    for row in cases.value:
        if not row.mapping:
            raise row.error(_EXPECTED)
        yield Row(row)


def _spreadsheet(path: Path) -> Iterator[Row]:
    header: list[str] = []
    for line, cells, delimiter in _records(path):
        row = Node(None, path, line)
        if not header:
            header = _header(cells, row)
            continue
        named = {name: text for name, text in zip(header, cells, strict=False) if name}
        if sum(map(bool, named.values())) < sum(map(bool, cells)):
            raise row.error(f"this row has a cell under no column. Quote text that holds {delimiter!r}")
        for name, text in named.items():
            if delimiter != "," and not name.startswith("x-") and re.fullmatch(r"-?[\d.]+,\d+", text):
                raise row.error(f"{name}: '{text}' could be one of two numbers. Write it like 1234.5")
        yield Row(row.holding({name: row.holding(Unquoted(text)) for name, text in named.items()}), False)


def _header(names: list[str], row: Node) -> list[str]:
    for name in filter(None, names):
        if not _COLUMN.fullmatch(name):
            raise row.error(
                f"'{name[:80]}' is no column's name. The first row names the columns, like order_id. "
                "Remove any title above it, and put x- before a column of notes"
            )
        if names.count(name) > 1:
            raise row.error(f"two columns are named '{name}'. Rename one")
    return names


def _records(path: Path) -> Iterator[tuple[int, list[str], str]]:
    content = read_bytes(path, "a table")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the table as CSV UTF-8") from None
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text)
    # No column's name holds a delimiter, so the first row settles it.
    found = re.match(r"\s*?[^,;\t\r\n]*([,;\t])", text)
    delimiter = found[1] if found else "\t" if path.suffix.lower() == ".tsv" else ","
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells, delimiter
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = 'Close the quote, and write a quote inside a cell as ""'
        raise InputError(f"{path}:{line}: this row can't be read ({error}). {remedy}") from None
