"""What changed between two runs, on one screen."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from click import style

from sandbox.judge.comparing.comparison import Comparison, Difference
from sandbox.judge.wording import counted
from sandbox.report.text import inert, inert_ends

_SHOWN = 12
_MANY_FILES = 4
_FOLDED_AT = 3
"""Many files are folded into their folder this far from the root, or deeper if they share more."""


def render_comparison(comparison: Comparison, width: int) -> str:
    word, colour = ("REGRESSED", "red") if comparison.regressed else ("NO REGRESSION", "green")
    if comparison.gaps and not comparison.regressed:
        word, colour = "INCOMPLETE", "yellow"
    lines = [style(f" {word} ", fg=colour, reverse=True, bold=True)]
    for name, side in (("Baseline", comparison.before), ("Now", comparison.after)):
        text = f"{side.image['name']}, {side.conclusion} (rule {side.rule}), in {side.run}"
        lines.append(f"{name:<9} {inert(text, 500)}")
    blocks = [
        _block("Worse", "red", [_sentence(each) for each in comparison.regressions], width),
        _block("Better", "green", [_sentence(each) for each in comparison.improvements], width),
        *(_changes(key, comparison.new[key], comparison.gone[key], width) for key in comparison.new),
    ]
    for block in filter(None, blocks):
        lines += ["", *block]
    remarks = [*comparison.gaps, *comparison.notes]
    if comparison.new and not any((*comparison.new.values(), *comparison.gone.values())):
        remarks.append("Both runs have the same hosts, requests, paths, programs, tools and digests.")
    return "\n".join([*lines, *[""] * bool(remarks), *remarks])


def _sentence(difference: Difference) -> str:
    if difference.kind == "finding":
        return f"{difference.scenario}: {difference.subject}: {difference.reason}"
    return f"{difference.subject} {difference.reason}"


def _cut(lines: Sequence[str], width: int) -> Iterator[str]:
    yield from (f"  {inert_ends(line, width - 2)}" for line in lines[:_SHOWN])
    if len(lines) > _SHOWN:
        yield style(f"  and {len(lines) - _SHOWN:,} more: see --json", dim=True)


def _block(title: str, colour: str, lines: Sequence[str], width: int) -> list[str]:
    return [style(title, fg=colour, bold=True), *_cut(lines, width)] if lines else []


def _changes(key: str, new: Sequence[str], gone: Sequence[str], width: int) -> list[str]:
    if key in ("reads", "writes"):
        new, gone = _folded(new), _folded(gone)
    lines = [*_cut([f"+ {name}" for name in new], width), *_cut([f"- {name}" for name in gone], width)]
    return [style(key.capitalize(), bold=True), *lines] if lines else []


def _folded(paths: Sequence[str]) -> list[str]:
    """A new library is hundreds of files, which must not bury the one that matters."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[tuple(posixpath.dirname(path).split("/")[: _FOLDED_AT + 1])].append(path)
    single = [path for group in by_folder.values() if len(group) < _MANY_FILES for path in group]
    return single + [
        f"{posixpath.commonprefix(group).rpartition('/')[0]}/… ({counted(len(group), 'path')})"
        for group in by_folder.values()
        if len(group) >= _MANY_FILES
    ]
