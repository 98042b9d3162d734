"""Folding, aligning and colouring text for a terminal."""

import io

import pytest

from sacred_guard.report.views.screen import Console, Text, table


def plain(lines):
    return [line.plain.rstrip() for line in lines]


def test_a_line_folds_at_spaces_or_within_a_long_word_and_keeps_its_styles():
    lines = Text.assemble("one two  ", Text.styled("abcdefghij", "bold red"), " 学习率学习").wrap(7)
    assert plain(lines) == ["one two", "abcdefg", "hij", "学习率", "学习"]
    assert lines[2].coloured() == "\x1b[1;31mhij\x1b[0m"


def test_a_table_folds_its_widest_column_to_fit():
    rows = [[[Text.styled("学习")], [Text.styled("7")], [Text.styled("a cause in five words")]]]
    lines = table(("Run", "Rate", "Cause"), rows, 24, unfolded=["Run"], to_the_right=["Rate"])
    assert plain(lines) == ["Run   Rate  Cause", "学习     7  a cause in", "            five words"]


@pytest.mark.parametrize(
    ("is_terminal", "no_colour", "shown"),
    [(True, "", "\x1b[1mword\x1b[0m\n"), (True, "1", "word\n"), (False, "", "word\n")],
)
def test_colour_follows_the_terminal_and_no_color(monkeypatch, is_terminal, no_colour, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_colour)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    file = io.StringIO()
    file.isatty = lambda: is_terminal
    Console.of(file).print(Text.styled("word ", "bold"))
    assert file.getvalue() == shown
