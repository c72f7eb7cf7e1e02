"""Laying text out for standard output: within its width, in its encoding, and in colour unless NO_COLOR is set.

Every method that takes text makes it inert, except `styled` and `labelled_line`, which take what the others gave.
"""

import io
import os
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import click

from sandbox.report.text import encodable, inert, inert_ends

INDENT = " " * 12
"""Where the text after a label starts."""
_LONGEST_PARAGRAPH = 400


@dataclass(frozen=True)
class Styled:
    """Words of our own, such as a label or a heading. They are bold in their colour, or dim if they have none."""

    text: str
    colour: str | None = None


@dataclass(frozen=True)
class Column:
    justify: Literal["left", "right"] = "left"
    shrinks: bool = False
    """Its cells are cut where the table would be too wide."""
    from_width: int = 0
    """A narrower screen leaves the column out."""


type Row = Sequence[str | Styled]


class Screen:
    def __init__(self, width: int) -> None:
        self.width = width
        self._encoding = sys.stdout.encoding or "utf-8"
        self._has_colour = not os.environ.get("NO_COLOR")
        self.ellipsis = "…" if encodable("…", self._encoding) == "…" else "..."

    def styled(
        self,
        text: str,
        colour: str | None = None,
        *,
        bold: bool = False,
        dim: bool = False,
        reverse: bool = False,
    ) -> str:
        if not self._has_colour:
            return text
        return click.style(text, fg=colour, bold=bold or None, dim=dim or None, reverse=reverse or None)

    def banner(self, word: Styled) -> str:
        return self.styled(f" {word.text} ", word.colour, bold=True, reverse=True)

    def cut(self, text: str, width: int | None = None) -> str:
        """One line, cut at its end."""
        return inert(self._encodable(text), width, self.ellipsis)

    def cut_middle(self, text: str, width: int) -> str:
        return inert_ends(self._encodable(text), width, self.ellipsis)

    def paragraph(
        self,
        text: str,
        indent: str = "",
        *,
        first: str | None = None,
        longest: int | None = None,
        whole_words: bool = False,
    ) -> list[str]:
        """Wrapped lines. `first` indents the first in place of `indent`. `whole_words` keeps a digest in one piece."""
        return textwrap.wrap(
            self.cut(text, longest),
            self.width,
            initial_indent=indent if first is None else first,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=not whole_words,
        )

    def continued(self, text: str) -> list[str]:
        """A paragraph under a label's text."""
        return self.paragraph(text, INDENT, longest=_LONGEST_PARAGRAPH)

    def labelled(self, label: Styled, text: str) -> list[str]:
        """A paragraph that hangs on a label."""
        first, *rest = self.continued(text) or [""]
        return [self.labelled_line(label, first.lstrip()), *rest]

    def labelled_line(self, label: Styled, line: str) -> str:
        hanging = f"  {label.text}".ljust(len(INDENT))
        return self.styled(hanging, label.colour, bold=bool(label.colour), dim=not label.colour) + line

    def table(self, columns: Sequence[Column], rows: Iterable[Row]) -> list[str]:
        """Each row has a first cell that is as wide as a label, and then up to one cell for each column."""
        # rich takes longer to load than most results take to print, and most results have no table.
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        def cell(content: str | Styled) -> Text:
            """In a `Text`, unlike a string, rich looks for no markup or emoji, and highlights nothing."""
            if isinstance(content, str):
                return Text(self.cut(content, self.width), no_wrap=True)
            style = f"bold {content.colour}" if content.colour else "dim"
            return Text.assemble((content.text, style), no_wrap=True)

        table = Table.grid(padding=(0, 2, 0, 0))
        table.add_column(min_width=len(INDENT) - 2, no_wrap=True)
        shown = [self.width >= column.from_width for column in columns]
        for column in compress(columns, shown):
            table.add_column(justify=column.justify, no_wrap=not column.shrinks)
        for row in rows:
            table.add_row(*map(cell, compress(row, [True, *shown])))
        drawn = io.StringIO()
        colours: Literal["standard"] | None = "standard" if self._has_colour else None
        Console(file=drawn, width=self.width, color_system=colours, force_jupyter=False).print(table)
        # rich marks a cut with one cell, whatever the encoding.
        text = drawn.getvalue() if self.ellipsis == "…" else drawn.getvalue().replace("…", ">")
        return [line.rstrip() for line in text.splitlines()]

    def _encodable(self, text: str) -> str:
        """Done before the layout, because an escape is wider than its letter."""
        return encodable(text.replace("…", self.ellipsis), self._encoding)


def joined(blocks: Iterable[Sequence[str]]) -> str:
    """Blocks of lines, with an empty line between each two."""
    return "\n\n".join("\n".join(block) for block in blocks if block)
