"""`cases`: one scenario for each row of a table."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sandbox.config import template_fields
from sandbox.config.agent import HTTP_FIELDS
from sandbox.config.extends import adds_up, flattened
from sandbox.config.nodes import Node
from sandbox.config.tables import Row, Table, Wanted, folded, read_table
from sandbox.config.template_fields import COLUMN_NAME, Columns, TrialFields, fields_in, sole_field
from sandbox.config.templates import Key

MAX_VALUES = 2_000_000
MAX_CHARACTERS = 256 * 2**20
_FILLED_LATER = {"agent": HTTP_FIELDS, "canaries": {"canary"}}
_LIKE_A_TYPO = 0.85
_IN_BRACES = re.compile(r"\{\{([^{}]{1,200})\}\}")


@dataclass(frozen=True)
class _Use:
    """A field, where the scenario has it."""

    name: str
    key: Key
    node: Node


def expanded(layers: list[Node], path: Path) -> Iterator[tuple[Node, str, Columns | None]]:
    """Each scenario, where its row is, and the table's headings.

    Layers are filled before they merge, so that a cell merges too.
    """
    cases = flattened(layers).get("cases")
    layers = [layer.without("cases") for layer in layers]
    template = flattened(layers)
    if cases.value is None:
        yield template, "", None
        return
    table = _table_for(cases, layers, template)
    rows, columns = table.rows(), set(table.columns)
    _check_meanings(template, columns)
    _check_size(layers, rows, columns, cases)
    headings = Columns(table.columns.values(), table.unused)
    title = template.get("name").value
    names: dict[str, Row] = {}
    for number, row in enumerate(rows, 1):
        filler = _RowFiller.of(row, template)
        scenario = flattened([filler.filled(layer, ()) for layer in layers])
        if not isinstance(title, str | None) or columns.intersection(fields_in(title or "")):
            name = scenario.get("name").value
        elif "name" in columns:
            cell = filler.text("name", ("name",))
            name = f"{title}-{cell}" if title else cell
        else:
            name = f"{title or path.stem}-{number}"
        if isinstance(name, str) and names.setdefault(name, row) is not row:
            first = names[name].cells.line
            raise row.cells.error(f"the row on line {first} is also named '{name}'. Give each its own name")
        named = scenario.holding(scenario.mapping | {"name": row.cells.holding(name)})
        yield named, row.cells.where, headings


def _fields(text: str, key: Key) -> list[str]:
    later = _FILLED_LATER.get(str(key[0]), ()) if key else ()
    return [name for name in fields_in(text) if name not in later]


def _table_for(cases: Node, layers: list[Node], template: Node) -> Table:
    # A field that a later layer overrides, or that only an anchor holds, would change nothing.
    kept = template.without(*(name for name in template.mapping if name.startswith("x-")))
    uses = [_Use(name, key, node) for key, node, text in kept.texts() for name in _fields(text, key)]
    trial = TrialFields.of(kept.data)
    needed = [
        use for use in uses if not trial.fills(use.name, use.key) and not template_fields.is_note(use.key)
    ]
    optional = {"name", *(use.name for use in uses)}
    optional.update(name for layer in layers[:-1] for name in _merged_whole(layer, template, ()))
    table = read_table(cases, Wanted(frozenset(use.name for use in needed), frozenset(optional)))
    _check_headings(table, kept)
    if not table.columns and needed:
        use = needed[0]
        problem = template_fields.unfilled(
            use.name, use.key, trial.known_at(use.key), Columns((), table.unused)
        )
        raise kept.source(use.node.file, table.header.where).error(use.key, problem)
    if not table.columns and table.unused:
        example = next(filter(COLUMN_NAME.fullmatch, table.unused), "column")
        raise table.header.error(
            "the scenario uses no column of this table, so all its cases would be the same. "
            f"Write a field like {{{{ {example[:80]} }}}} in it"
        )
    _check_arguments(
        table, {use.name for use in uses if template_fields.takes_arguments(use.key)} - trial.facts
    )
    return table


def _check_headings(table: Table, template: Node) -> None:
    """Refuses braces around a heading that no field can spell, like `{{ Price (USD) }}`. They would stay as text."""
    headings = set(map(folded, table.headings))
    for key, node, text in template.texts():
        for name in map(str.strip, _IN_BRACES.findall(text)):
            if folded(name) in headings and not (COLUMN_NAME.fullmatch(name) or template_fields.is_note(key)):
                raise node.error(
                    f"{{{{ {name} }}}} can't be filled: a field is words with one space or hyphen between them, "
                    "and starts with a letter. Rename the column and the field"
                )


def _check_arguments(table: Table, fields: set[str]) -> None:
    """Refuses a column that is nearly a tool's field. That field would silently become an argument."""
    for name in sorted(fields - table.columns.keys()):
        for heading in difflib.get_close_matches(name, table.unused, n=1, cutoff=_LIKE_A_TYPO):
            raise table.header.error(
                f"nothing uses the column '{heading}', and a tool has {{{{ {name} }}}}. "
                f"Spell them alike, or rename the column x-{heading} if it is a note"
            )


def _merged_whole(layer: Node, template: Node, key: Key) -> Iterator[str]:
    """Fields that stand for a mapping, into which a later layer's keys will merge."""
    if isinstance(layer.value, str) and isinstance(template.value, dict):
        yield from _fields(layer.value, key)
    elif isinstance(template.value, str) and sole_field(template.value):
        yield from (name for inner, _, text in layer.texts(key) for name in _fields(text, inner))
    for name in layer.mapping.keys() & template.mapping.keys():
        yield from _merged_whole(layer.mapping[name], template.mapping[name], (*key, name))


def _check_meanings(template: Node, columns: set[str]) -> None:
    """Refuses a column that would silently take the place of a fact, or of an argument that an agent sends."""
    facts = template.get("facts")
    for name in sorted(columns & {*facts.mapping, *(str(entry.value) for entry in facts.entries)}):
        raise facts.error(f"facts: '{name}' is also a column of cases. Rename one")
    for service in template.get("services").mapping.values():
        for title, tool in service.get("tools").mapping.items():
            in_route = re.findall(r"(?<!\{)\{(\w+)\}", str(tool.get("route").value))
            arguments = columns & {*in_route, *tool.get("arguments").mapping}
            for key, node, text in tool.texts():
                for name in arguments.intersection(_fields(text, key)):
                    problem = f"'{name}' is both a column of cases and an argument of {title}"
                    raise node.error(f"{problem}. Rename the column")


def _check_size(layers: list[Node], rows: Sequence[Row], columns: set[str], table: Node) -> None:
    texts = [(key, text) for layer in layers for key, _, text in layer.texts()]
    uses = Counter(name for key, text in texts for name in _fields(text, key) if name in columns)
    values, characters = len(texts) * len(rows), sum(len(text) for _, text in texts) * len(rows)
    for row in rows:
        for name, count in uses.items():
            lengths = [len(text) for _, _, text in row.whole(name).texts()]
            values, characters = values + count * len(lengths), characters + count * sum(lengths)
    if values > MAX_VALUES or characters > MAX_CHARACTERS:
        limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB"
        raise table.error(f"cases: these expand to more than {limit}. Move files to workspace.from")


@dataclass(frozen=True)
class _RowFiller:
    """Puts one row's cells in place of a scenario's fields."""

    row: Row
    trial: TrialFields

    @classmethod
    def of(cls, row: Row, template: Node) -> "_RowFiller":
        """Fills `facts` and `agent` first, since a cell may itself declare what the trial fills."""
        declaring = template.holding({key: template.get(key) for key in ("facts", "agent")})
        declared = cls(row, TrialFields.of(None)).filled(declaring, ())
        return cls(row, TrialFields.of(declared.data))

    def filled(self, node: Node, key: Key) -> Node:
        if isinstance(node.value, dict):
            mapping: dict[str, Node] = {}
            for written, item in node.value.items():
                name = self._substituted(written, (*key, written))
                if name in mapping:
                    where = self.row.cells.where
                    raise item.error(f"for the row at {where}, '{name}' is set twice. Change the cell")
                mapping[name] = item if not key and name.startswith("x-") else self.filled(item, (*key, name))
            return node.holding(mapping)
        if isinstance(node.value, list):
            items = [self.filled(item, (*key, index)) for index, item in enumerate(node.value)]
            return node.holding(
                [entry for item in items for entry in item.entries] if adds_up(key) else items
            )
        if node.value is None or not self._columns_in(node.value, key):
            return node
        if column := sole_field(node.value):
            whole, typed = self._as_text(self.row.whole(column), key), self.row.cells.mapping[column].value
            if isinstance(typed, str) and not isinstance(whole.value, str):
                return replace(whole, cell_text=self.trial.as_text(typed, key))
            return whole
        return node.holding(self._substituted(node.value, key))

    def text(self, column: str, key: Key) -> str:
        cell = self.row.cells.mapping[column]
        if not isinstance(cell.value, str):
            raise cell.error(
                f'{column}: this stands inside a text, so it must be text too. For none, write ""'
            )
        return self.trial.as_text(cell.value, key)

    def _columns_in(self, text: str, key: Key) -> list[str]:
        return [name for name in _fields(text, key) if name in self.row.cells.mapping]

    def _substituted(self, text: str, key: Key) -> str:
        return template_fields.substituted(
            text, {name: self.text(name, key) for name in self._columns_in(text, key)}
        )

    def _as_text(self, cell: Node, key: Key) -> Node:
        match cell.value:
            case str(text) if "{{" in text:
                return replace(cell, value=self.trial.as_text(text, key))
            case list(items):
                return cell.holding([self._as_text(item, (*key, index)) for index, item in enumerate(items)])
            case dict(items):
                return cell.holding(
                    {
                        self.trial.as_text(name, (*key, name)): self._as_text(item, (*key, name))
                        for name, item in items.items()
                    }
                )
        return cell
