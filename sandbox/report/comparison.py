"""What changed between two runs, on one screen."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sandbox.analysis.diff import Comparison, Difference
from sandbox.messages import counted
from sandbox.report.screen import Screen, Styled, joined

_LINES_SHOWN = 12
_LONGEST_DIFFERENCE = 400
_MANY_FILES = 4
_FOLDED_AT = 3
"""Many files are folded into their folder this far from the root, or deeper if they share more."""


def render_comparison(comparison: Comparison, width: int) -> str:
    screen = Screen(width)
    remarks = [*comparison.gaps, *comparison.notes]
    if comparison.new and not any((*comparison.new.values(), *comparison.gone.values())):
        remarks.append("Both runs have the same hosts, requests, paths, programs, tools and digests.")
    return joined(
        [
            list(_headline(comparison, screen)),
            _differences(Styled("Worse", "red"), comparison.regressions, screen),
            _differences(Styled("Better", "green"), comparison.improvements, screen),
            *(_changes(key, comparison.new[key], comparison.gone[key], screen) for key in comparison.new),
            [line for remark in remarks for line in screen.paragraph(remark)],
        ]
    )


def _headline(comparison: Comparison, screen: Screen) -> Iterator[str]:
    if comparison.regressed:
        yield screen.banner(Styled("REGRESSED", "red"))
    elif comparison.gaps:
        yield screen.banner(Styled("INCOMPLETE", "yellow"))
    else:
        yield screen.banner(Styled("NO REGRESSION", "green"))
    for name, side in (("Baseline", comparison.before), ("Now", comparison.after)):
        enforced = "enforced, " if side.enforced else ""
        text = f"{side.image['name']}, {side.conclusion} (rule {side.rule}), {enforced}in {side.run}"
        yield from screen.labelled(Styled(name), text)


def _differences(title: Styled, differences: Sequence[Difference], screen: Screen) -> list[str]:
    if not differences:
        return []
    from sandbox.report.masking import Mask  # `run --baseline` loads this module at its start.

    sentences = [
        f"{each.scenario}: {each.subject}: {each.reason}"
        if each.kind == "finding"
        else f"{each.subject} {each.reason}"
        for each in differences
    ]
    lines = [screen.styled(title.text, title.colour, bold=True)]
    for sentence in map(Mask().text, sentences[:_LINES_SHOWN]):
        lines += screen.paragraph(sentence, "    ", first="  ", longest=_LONGEST_DIFFERENCE)
    return [*lines, *_more(sentences, screen)]


def _changes(aspect: str, new: Sequence[str], gone: Sequence[str], screen: Screen) -> list[str]:
    if not (new or gone):
        return []
    if aspect in ("reads", "writes"):
        new, gone = _folded(new), _folded(gone)
    return [
        screen.styled(aspect.capitalize(), bold=True),
        *_first([f"+ {name}" for name in new], screen),
        *_first([f"- {name}" for name in gone], screen),
    ]


def _first(lines: Sequence[str], screen: Screen) -> Iterator[str]:
    yield from (f"  {screen.cut_middle(line, screen.width - 2)}" for line in lines[:_LINES_SHOWN])
    yield from _more(lines, screen)


def _more(lines: Sequence[str], screen: Screen) -> Iterator[str]:
    if len(lines) > _LINES_SHOWN:
        yield screen.styled(f"  and {len(lines) - _LINES_SHOWN:,} more: see --json", dim=True)


def _folded(paths: Sequence[str]) -> list[str]:
    """Folds many files of one folder into a line, so that a new library does not bury the one file that matters."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[tuple(posixpath.dirname(path).split("/")[: _FOLDED_AT + 1])].append(path)
    single = [path for group in by_folder.values() if len(group) < _MANY_FILES for path in group]
    return single + [
        f"{posixpath.commonprefix(group).rpartition('/')[0]}/… ({counted(len(group), 'path')})"
        for group in by_folder.values()
        if len(group) >= _MANY_FILES
    ]
