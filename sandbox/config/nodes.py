"""YAML values that keep their file and line while they are merged and filled in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sandbox.config.load import Source
from sandbox.config.templates import Key
from sandbox.config.yaml import Tree
from sandbox.errors import InputError

type Value = str | list[Node] | dict[str, Node] | None


@dataclass(frozen=True, slots=True)
class Node:
    value: Value
    file: Path
    line: int
    blank: bool = False
    """A key with nothing after it."""
    cell_text: str | None = None
    """For a list or a mapping that was read from a spreadsheet's cell, that cell as it was typed."""

    @classmethod
    def of(cls, source: Source) -> "Node":
        def build(data: object, key: Key) -> Node:
            value: Value
            if isinstance(data, dict):
                value = {name: build(item, (*key, name)) for name, item in data.items()}
            elif isinstance(data, list):
                value = [build(item, (*key, index)) for index, item in enumerate(data)]
            else:
                value = data if isinstance(data, str) else None
            return cls(value, source.file_of(key), source.tree.line_of(key), key in source.tree.blanks)

        return build(source.tree.data, ())

    def source(self, path: Path, used_in: str = "") -> Source:
        tree, files, cell_texts = Tree(), {}, {}

        def flatten(node: Node, key: Key) -> object:
            tree.lines[key], files[key] = node.line, node.file
            if node.blank:
                tree.blanks.add(key)
            if node.cell_text is not None:
                cell_texts[key] = node.cell_text
            if isinstance(node.value, dict):
                return {name: flatten(item, (*key, name)) for name, item in node.value.items()}
            if isinstance(node.value, list):
                return [flatten(item, (*key, index)) for index, item in enumerate(node.value)]
            return node.value

        tree.data = flatten(self, ())
        return Source(path, tree, files, used_in, cell_texts)

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def mapping(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def entries(self) -> list["Node"]:
        """A single value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    @property
    def data(self) -> object:
        return self.source(self.file).tree.data

    def get(self, name: str) -> "Node":
        return self.mapping.get(name) or Node(None, self.file, self.line, blank=True)

    def holding(self, value: Value) -> "Node":
        return Node(value, self.file, self.line)

    def without(self, *names: str) -> "Node":
        return self.holding({name: item for name, item in self.mapping.items() if name not in names})

    def texts(self, key: Key = ()) -> Iterator[tuple[Key, "Node", str]]:
        """Every key and every scalar. Lists and mappings count as empty text."""
        yield key, self, self.value if isinstance(self.value, str) else ""
        for name, item in self.mapping.items():
            yield (*key, name), item, name
            yield from item.texts((*key, name))
        for index, item in enumerate(self.value if isinstance(self.value, list) else ()):
            yield from item.texts((*key, index))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")
