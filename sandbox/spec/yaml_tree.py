"""YAML to plain data that remembers its lines.

Scalars stay text, and the field that receives one decides its type. So `user: 1000`, `contains: 1.10`
and `REGION: no` mean what was typed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

MAX_VALUES = 1_000_000
MAX_DEPTH = 64
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_STANDARD = "tag:yaml.org,2002:"

type Location = Sequence[str | int]


class Unquoted(str):
    """A scalar without quotes. In free-form JSON it may stand for a number or a boolean."""


class YamlError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass
class Tree:
    data: object = None
    lines: dict[tuple[str | int, ...], int] = field(default_factory=dict)

    def line_of(self, location: Location) -> int:
        """The line of that key or, where it is absent, of the nearest one around it."""
        known = (tuple(location[:length]) for length in range(len(location), 0, -1))
        return next((self.lines[path] for path in known if path in self.lines), 1)


def parse(source: bytes) -> Tree:
    tree = Tree()
    try:
        _refuse_deep_nesting(source)
        node = yaml.compose(source, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _explained(error) from None
    except yaml.reader.ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        raise YamlError(line, f"{error.reason}. Save the file as UTF-8 text") from None
    if node is not None:
        tree.data = _Builder(tree).build(node, ())
    return tree


def _refuse_deep_nesting(source: bytes) -> None:
    """libyaml's composer recurses on the C stack, so depth is checked before it runs."""
    depth = 0
    for event in yaml.parse(source, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            assert event.start_mark
            raise YamlError(event.start_mark.line + 1, f"nested more than {MAX_DEPTH} levels deep")


def _explained(error: yaml.MarkedYAMLError) -> YamlError:
    problem = " ".join(filter(None, [error.context, error.problem]))
    if "cannot start any token" in problem or "tab" in problem:
        remedy = "Indent with spaces, not tabs, and quote text that starts with a symbol"
    elif "alias" in problem:
        remedy = 'Quote text that starts with *, as in "*.example.test"'
    elif "single document" in problem:
        remedy = "Keep one document in each file"
    else:
        remedy = "Check the indentation, and quote text that holds ': ' or brackets"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    return YamlError(line, f"this is not valid YAML ({problem}). {remedy}")


class _Builder:
    def __init__(self, tree: Tree) -> None:
        self._lines = tree.lines
        self._values = 0

    def build(self, node: yaml.Node, path: tuple[str | int, ...]) -> object:
        line = node.start_mark.line + 1
        self._lines.setdefault(path, line)
        self._count(node, len(path))
        if not node.tag.startswith(_STANDARD):
            raise YamlError(line, f'YAML reads {node.tag} as a tag. Quote text that starts with !: "!…"')
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for name, (key, value) in self._pairs(node, len(path)).items():
                self._lines[(*path, name)] = key.start_mark.line + 1
                mapping[name] = self.build(value, (*path, name))
            return mapping
        assert isinstance(node, yaml.ScalarNode)
        if node.tag == _NULL:
            return None
        return node.value if node.style else Unquoted(node.value)

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            problem = f"the file expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise YamlError(node.start_mark.line + 1, f"{problem}. Does an anchor refer to itself?")

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        self._count(node, depth)
        if not isinstance(node, yaml.MappingNode):
            raise YamlError(node.start_mark.line + 1, "<< needs a mapping, or a list of mappings")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._pairs(base, depth + 1) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise YamlError(line, 'a key must be text. Quote a template: "{{ prompt }}"')
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise YamlError(line, f"'{key.value}' is already set on line {first}. Merge the two")
            else:
                own[key.value] = (key, value)
        return merged | own
