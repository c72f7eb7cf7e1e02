"""`extends`: a scenario laid over its bases."""

import os
from functools import reduce
from pathlib import Path

from sandbox.config.load import RELATIVE_PATHS, Source, beside
from sandbox.config.nodes import Node
from sandbox.config.templates import Key

MAX_BASES = 64
_EFFECTS = (
    "network",
    "read",
    "write",
    "programs",
    "listen",
    "background",
    "canaries",
    "commands",
    "settings",
)
_RULES = ("allow", "forbid", "housekeeping")


def layers_of(source: Source) -> list[Node]:
    """A file and all its bases. Each base comes once, and before the files that extend it."""
    layers: dict[str, Node] = {}

    def visit(source: Source, chain: dict[str, Path]) -> None:
        if not isinstance(source.tree.data, dict):
            raise source.error([], "expected keys and values, like {key: value}")
        node, own = Node.of(source), os.path.realpath(source.path)
        chain = chain | {own: source.path}
        for entry in node.get("extends").entries:
            if not isinstance(entry.value, str):
                raise entry.error("extends: expected a file, or a list of files")
            path = beside(source.path.parent, entry.value)
            if not os.path.isfile(path):
                problem = f"there is no file {path}. {RELATIVE_PATHS}"
                raise entry.error(f"extends: {problem}")
            if (real := os.path.realpath(path)) in chain:
                circle = " > ".join(map(str, [*chain.values(), chain[real]]))
                raise entry.error(f"extends: these files extend each other: {circle}. Remove one link")
            if real not in layers:
                if len(layers) + len(chain) > MAX_BASES:
                    raise entry.error(f"extends: a scenario has at most {MAX_BASES} bases. Join some")
                visit(Source.read(path), chain)
        layers[own] = node.without("extends")

    visit(source, {})
    return list(layers.values())


def adds_up(key: Key) -> bool:
    """Whether the list there is one of rules, to which each file adds its own."""
    match key:
        case ["policies" | "canaries" | "checks" | "requires" | "exposure" | "waive"]:
            return True
        case ["services", _, "faults" | "http"]:
            return True
        case [rules, effect] | [rules, "tools", _, effect]:
            return rules in _RULES and effect in _EFFECTS
    return False


def flattened(layers: list[Node]) -> Node:
    return reduce(merged, layers)


def merged(base: Node, child: Node, key: Key = ()) -> Node:
    """The child laid over the base. Mappings merge, lists of rules add up, and `null` removes a key."""
    if child.blank:
        return base
    if adds_up(key):
        return _added(base, child, key)
    old, new = _in_full(base, key).value, _in_full(child, key).value
    if not isinstance(old, dict) or not isinstance(new, dict):
        return child
    both = dict(old)
    for name, item in new.items():
        if name not in old:
            both[name] = item
        elif item.value is None and not item.blank:
            del both[name]
        else:
            both[name] = merged(old[name], item, (*key, name))
    return child.holding(both)


def _added(base: Node, child: Node, key: Key) -> Node:
    if key[-1] == "http":  # The first route that matches answers.
        return child.holding(child.entries + base.entries)
    known = [entry.data for entry in base.entries] if key == ("canaries",) else []
    return child.holding(base.entries + [e for e in child.entries if not known or e.data not in known])


def _in_full(node: Node, key: Key) -> Node:
    """Spells out the short forms that stand for a mapping."""
    if key == ("model",) and isinstance(node.value, str):
        return node.holding({"host": node})
    if key in (("facts",), ("allow", "tools"), ("forbid", "tools")):
        names = {entry.value: entry for entry in node.entries if isinstance(entry.value, str)}
        if names.keys() and all(isinstance(entry.value, str) for entry in node.entries):
            return node.holding(
                {name: Node(None, at.file, at.line, blank=True) for name, at in names.items()}
            )
    return node
