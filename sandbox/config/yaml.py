"""YAML as plain data that remembers its lines, with errors in terms of what its author typed.

Scalars stay text, and the field that receives one decides its type. So `user: 1000`, `contains: 1.10` and
`REGION: no` mean what was typed.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import yaml

from sandbox.config.lookalikes import BLANKS, lookalike_in, named

_FALSE_SPACE = re.compile(rf"(?:^[ -]*|:)({BLANKS})")
_LINES_BACK = 20  # The parser takes such a line for text, and stumbles only at the next key.
_REMEDIES = {
    "tab character": "Indent with spaces, not tabs",
    "alias": 'Quote text that starts with *, as in "*.example.test"',
    "duplicate anchor": "Give each anchor its own name",
    "single document": "Keep one document in each file",
    "escape": "Between double quotes, \\ starts an escape. Use single quotes",
    "hexdecimal": "Between double quotes, \\ starts an escape. Use single quotes",
    "quoted scalar": "Close the quote",
    "cannot start any token": "Quote text that starts with a symbol",
    "nesting depth": "Flatten it",
    "a tag": 'Quote text that starts with !: "!text"',
}

MAX_VALUES = 2_000_000
MAX_CHARACTERS = 64 * 2**20
MAX_DEPTH = 64
_STANDARD = "tag:yaml.org,2002:"
_NULL, _MERGE, _TEXT = f"{_STANDARD}null", f"{_STANDARD}merge", f"{_STANDARD}str"
_TAGS = {None, _NULL, _TEXT, *(_STANDARD + name for name in ("int", "float", "bool", "seq", "map"))}
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep. Flatten it"

type Location = Sequence[str | int]


class YamlError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class Unquoted(str):
    """A scalar without quotes. In free-form JSON it may stand for a number or a boolean."""


@dataclass
class Tree:
    """A file's data, and the line of each key and entry in it."""

    data: object = None
    lines: dict[tuple[str | int, ...], int] = field(default_factory=dict)
    blanks: set[tuple[str | int, ...]] = field(default_factory=set)
    """The keys with nothing after them, which an explicit `null` is not."""

    def nearest(self, location: Location) -> tuple[str | int, ...]:
        """That key or, where it is absent, the nearest one around it."""
        known = (tuple(location[:length]) for length in range(len(location), 0, -1))
        return next((path for path in known if path in self.lines), ())

    def line_of(self, location: Location) -> int:
        return self.lines[path] if (path := self.nearest(location)) else 1


def parse(source: bytes) -> Tree:
    tree, source = Tree(), _with_whole_characters(source)
    try:
        texts = _survey(source)
        node = yaml.compose(source, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, source) from None
    except yaml.reader.ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        raise YamlError(line, f"{error.reason}. Save the file as UTF-8 text") from None
    if node is not None:
        tree.data = _Builder(tree, texts).build(node, ())
    return tree


def _with_whole_characters(source: bytes) -> bytes:
    """JSON is YAML, except that it may write an emoji as two escapes, which libyaml refuses."""

    def whole(escape: re.Match[bytes]) -> bytes:
        return rb"\U%08x" % ord(json.loads(b'"%b"' % escape[0])) if escape[1] else escape[0]

    if rb"\ud" in source.lower():
        with suppress(ValueError, RecursionError):
            json.loads(source)
            return re.sub(rb"(?i)(\\ud[89ab]..\\ud[c-f]..)|\\.", whole, source)
    return source


def _survey(source: bytes) -> set[int]:
    """Refuses what is too large or deep, before the composer allocates it or recurses on the C stack.

    Returns where the scalars tagged `!!str` start, which the composer forgets.
    """
    texts = set()
    values = characters = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(source, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchors[anchor] = (values - values_before, characters - characters_before)
        if not isinstance(event, yaml.NodeEvent):
            continue
        assert event.start_mark
        line = event.start_mark.line + 1
        if (tag := getattr(event, "tag", None)) not in _TAGS:
            tag = str(tag).replace(_STANDARD, "!!")
            raise YamlError(line, f'YAML reads {tag} as a tag. Quote text that starts with !: "!text"')
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and (problem := lookalike_in(event.value)):
                raise YamlError(line, problem)
            if tag == _TEXT:
                texts.add(event.start_mark.index)
            size = anchors[event.anchor] = (1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, (0, 0))
        else:
            opened.append((event.anchor, values, characters))
            anchors[event.anchor] = (MAX_VALUES, 0)  # Until it closes, an alias to it has no end.
            size = (1, 0)
        values, characters = values + size[0], characters + size[1]
        if len(opened) > MAX_DEPTH:
            raise YamlError(line, _TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB"
            raise YamlError(line, f"the file expands to more than {limit}. Repeat fewer anchors, or split it")
    return texts


class _Builder:
    def __init__(self, tree: Tree, texts: set[int]) -> None:
        self._lines = tree.lines
        self._blanks = tree.blanks
        self._texts = texts

    def build(self, node: yaml.Node, path: tuple[str | int, ...]) -> object:
        self._lines.setdefault(path, node.start_mark.line + 1)
        if len(path) > MAX_DEPTH:
            raise YamlError(node.start_mark.line + 1, _TOO_DEEP)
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
            if not node.value:
                self._blanks.add(path)
            return None
        is_text = node.style or node.start_mark.index in self._texts
        return node.value if is_text else Unquoted(node.value)

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if depth > MAX_DEPTH:
            raise YamlError(node.start_mark.line + 1, _TOO_DEEP)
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


def _explained(error: yaml.MarkedYAMLError, source: bytes) -> YamlError:
    """The parser's error with a remedy. libyaml has no error codes, so its wording picks the remedy."""
    problem = ", ".join(filter(None, [error.context, error.problem]))
    unclosed = "quoted scalar" in problem and "unexpected" in problem
    mark = error.context_mark if unclosed or "simple key" in problem else error.problem_mark
    number = mark.line + 1 if mark else 1
    first = max(number - _LINES_BACK, 0)
    lines = [line.decode("utf-8-sig", "replace") for line in source.splitlines()[first:number]]
    for at, line in enumerate(lines, first + 1):
        if blank := _FALSE_SPACE.search(line):
            return YamlError(at, f"{named(blank[1])} stands where YAML needs a plain space. Retype it")
    if lines and lines[-1].startswith("```"):
        remedy = "Remove the Markdown fence"
    elif lines and lines[-1].lstrip(" -").startswith("\t"):
        remedy = _REMEDIES["tab character"]
    else:
        known = (remedy for sign, remedy in _REMEDIES.items() if sign in problem)
        remedy = next(known, "Check the indentation, and quote text that holds ': ' or brackets")
    return YamlError(number, f"this is not valid YAML ({problem}). {remedy}")
