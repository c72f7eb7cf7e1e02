"""`cases`: one scenario for each row of a table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandbox.spec import templates
from sandbox.spec.extending import adds_up, flattened
from sandbox.spec.fields import suggestion
from sandbox.spec.nodes import Key, Node
from sandbox.spec.tables import Row, rows_of

MAX_VALUES = 2_000_000
MAX_CHARACTERS = 256 * 2**20
_FIELD = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
_FILLED_LATER = {"agent": {"prompt", "conversation", "messages"}, "canaries": {"canary"}}


def expanded(layers: list[Node], path: Path) -> Iterator[tuple[Node, str]]:
    """Each scenario, and where its row is. Layers are filled before they merge, so that a cell merges too."""
    table = flattened(layers).get("cases")
    layers = [layer.without("cases") for layer in layers]
    template = flattened(layers)
    if table.value is None:
        yield template, ""
        return
    rows = rows_of(table)
    columns = _used_columns(layers, template, rows)
    _check_size(layers, rows, columns, table)
    title = template.get("name").value
    names: dict[str, Row] = {}
    for number, row in enumerate(rows, 1):
        scenario = flattened([_filled(layer, row, columns, ()) for layer in layers])
        if not isinstance(title, str | None) or templates.names_in(title or "") & columns:
            name = scenario.get("name").value
        elif "name" in columns:
            name = f"{title}-" * bool(title) + _text(row, "name")
        else:
            name = f"{title or path.stem}-{number}"
        if isinstance(name, str) and names.setdefault(name, row) is not row:
            first = names[name].cells.line
            raise row.cells.error(f"the row on line {first} is also named '{name}'. Give each its own name")
        yield scenario.holding(scenario.mapping | {"name": row.cells.holding(name)}), row.cells.where


def _fields(text: str, key: Key) -> list[str]:
    later = _FILLED_LATER.get(str(key[0]), ()) if key else ()
    return [name for name in _FIELD.findall(text) if name not in later]


def _used_columns(layers: list[Node], template: Node, rows: Sequence[Row]) -> set[str]:
    cells = {name: cell for row in reversed(rows) for name, cell in row.cells.mapping.items()}
    columns = {name for name in cells if not name.startswith("x-")}
    # A field that a later layer overrides, or that only an anchor holds, would change nothing.
    kept = {name: item for name, item in template.mapping.items() if not name.startswith("x-")}
    fields = {name for key, _, text in template.holding(kept).texts() for name in _fields(text, key)}
    fields |= {name for layer in layers[:-1] for name in _merged_whole(layer, template, ())}
    for name in sorted(columns - fields - {"name"}):
        unfilled = fields - columns
        hint = f" {suggestion(name, unfilled)}." if unfilled else ""
        raise cells[name].error(
            f"nothing uses the column '{name}'. Write {{{{ {name} }}}} in the scenario, "
            f"or rename it x-{name} if it is a note.{hint.replace('?.', '?')}".removesuffix(".")
        )
    for row in rows:
        for name in sorted(columns - row.cells.mapping.keys()):
            raise row.cells.error(f"this row lacks the column '{name}'. Give every row the same columns")
    _check_meanings(template, columns)
    return columns


def _merged_whole(layer: Node, template: Node, key: Key) -> Iterator[str]:
    """Fields that stand for a mapping, into which a later layer's keys will merge."""
    if isinstance(layer.value, str) and isinstance(template.value, dict):
        yield from _fields(layer.value, key)
    elif isinstance(template.value, str) and _FIELD.fullmatch(template.value):
        yield from (name for inner, _, text in layer.texts(key) for name in _fields(text, inner))
    for name in layer.mapping.keys() & template.mapping.keys():
        yield from _merged_whole(layer.mapping[name], template.mapping[name], (*key, name))


def _check_meanings(template: Node, columns: set[str]) -> None:
    """A column would silently take the place of a fact, or of the argument that an agent sends."""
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


def _filled(node: Node, row: Row, columns: set[str], key: Key) -> Node:
    if isinstance(node.value, dict):
        mapping: dict[str, Node] = {}
        for written, item in node.value.items():
            name = _substituted(written, row, columns, key)
            if name in mapping:
                raise item.error(f"for the row at {row.cells.where}, '{name}' is set twice. Change the cell")
            mapping[name] = (
                item if not key and name.startswith("x-") else _filled(item, row, columns, (*key, name))
            )
        return node.holding(mapping)
    if isinstance(node.value, list):
        items = [_filled(item, row, columns, (*key, index)) for index, item in enumerate(node.value)]
        return node.holding([entry for item in items for entry in item.entries] if adds_up(key) else items)
    if node.value is None or not columns.intersection(_fields(node.value, key)):
        return node
    if whole := _FIELD.fullmatch(node.value):
        return row.whole(whole[1])
    return node.holding(_substituted(node.value, row, columns, key))


def _substituted(text: str, row: Row, columns: set[str], key: Key) -> str:
    return templates.fill(text, {name: _text(row, name) for name in columns.intersection(_fields(text, key))})


def _text(row: Row, column: str) -> str:
    cell = row.cells.mapping[column]
    if not isinstance(cell.value, str):
        raise cell.error(f'{column}: this stands inside a text, so it must be text too. For none, write ""')
    return str(cell.value)
