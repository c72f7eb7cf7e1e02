"""Laying out text that nobody vouches for."""

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.report.screen import Column, Screen, Styled
from sandbox.report.text import inert, inert_ends

LABEL = Styled("  failed", "red")


@given(st.text(st.characters()), st.integers(5, 30))
def test_inert_text_is_printable_and_within_its_width(text, width):
    for shown in (inert(text, width), inert_ends(text, width)):
        assert shown.isprintable()
        assert len(shown) <= width
        assert shown == inert(text) or "…" in shown


@pytest.mark.parametrize(
    "text", ["[red]a[/red]", "[/]", "[link=x.test]a", ":smile:", "https://a.test/1 'b' True", "\x1b[2J\r\n"]
)
def test_a_cell_is_text(monkeypatch, text):
    monkeypatch.delenv("NO_COLOR", raising=False)
    (line,) = Screen(80).table([Column()], [["", text]])
    assert line == " " * 12 + inert(text)


@given(st.lists(st.text(st.characters()), min_size=1, max_size=3), st.integers(40, 120))
def test_a_row_is_one_printable_line_that_keeps_its_label_and_its_figure(names, width):
    columns = [Column(shrinks=True), Column("right")]
    table = Screen(width).table(columns, [[LABEL, name * 30, "10/12"] for name in names])
    assert len(table) == len(names)
    for line in map(click.unstyle, table):
        assert (line.isprintable(), line[:12], line[-5:]) == (True, "  failed    ", "10/12")


@pytest.mark.parametrize(("no_color", "has_escapes"), [("1", False), ("", True)])
def test_no_color_turns_every_style_off(monkeypatch, no_color, has_escapes):
    monkeypatch.setenv("NO_COLOR", no_color)
    screen = Screen(80)
    lines = [screen.banner(LABEL), *screen.labelled(LABEL, "a"), *screen.table([Column()], [[LABEL, "a"]])]
    assert ["\x1b" in line for line in lines] == [has_escapes] * 3
