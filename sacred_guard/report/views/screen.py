"""Styled text, tables and a place to print them, with the standard library alone.

The package rich would do this, but installing it changes what other programs print: Lightning, for
one, then draws a progress bar that leaves no history in a job's log.
"""

from __future__ import annotations

import itertools
import os
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

#: Where there is no terminal to give a width.
PLAIN_WIDTH = 160
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_GAP, _NARROWEST_COLUMN = "  ", 6


def _cells(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


@dataclass(frozen=True)
class Text:
    """One line, in which each character has a style such as "bold red"."""

    plain: str = ""
    styles: tuple[str, ...] = ()

    @classmethod
    def styled(cls, plain: str, style: str = "") -> Text:
        return cls(plain, (style,) * len(plain))

    @classmethod
    def assemble(cls, *parts: Text | str) -> Text:
        texts = [cls.styled(part) if isinstance(part, str) else part for part in parts]
        styles = itertools.chain(*(text.styles for text in texts))
        return cls("".join(text.plain for text in texts), tuple(styles))

    def __bool__(self) -> bool:
        return bool(self.plain)

    def __getitem__(self, part: slice) -> Text:
        return Text(self.plain[part], self.styles[part])

    @property
    def width(self) -> int:
        return sum(map(_cells, self.plain))

    def wrap(self, width: int) -> list[Text]:
        """Fold the line at spaces, or within a word that is too long for a line of its own."""
        lines, rest = [], self
        while rest.width > width:
            widths = itertools.accumulate(map(_cells, rest.plain))
            fits = max(1, sum(so_far <= width for so_far in widths))
            end = len(rest.plain[: fits + 1].rpartition(" ")[0].rstrip()) or fits
            lines.append(rest[:end])
            rest = rest[len(rest.plain) - len(rest.plain[end:].lstrip()) :]
        return [*lines, rest] if rest or not lines else lines

    def coloured(self) -> str:
        written = []
        for style, run in itertools.groupby(zip(self.styles, self.plain), lambda pair: pair[0]):
            piece, codes = "".join(each for _, each in run), map(_CODES.__getitem__, style.split())
            written.append(f"\x1b[{';'.join(codes)}m{piece}\x1b[0m" if style else piece)
        return "".join(written)


@dataclass(frozen=True)
class Console:
    file: TextIO
    width: int = PLAIN_WIDTH
    is_terminal: bool = False
    has_colour: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, file: TextIO) -> Console:
        """Describe a stream. Colour follows the terminal, `NO_COLOR` and `FORCE_COLOR`."""
        is_terminal = file.isatty() and os.environ.get("TERM") != "dumb"
        wants_colour = is_terminal or bool(os.environ.get("FORCE_COLOR"))
        width = shutil.get_terminal_size().columns if is_terminal else PLAIN_WIDTH
        has_colour = wants_colour and not os.environ.get("NO_COLOR")
        return cls(file, width, is_terminal, has_colour, (file.encoding or "utf-8").lower())

    def print(self, *lines: Text) -> None:
        for line in lines or [Text()]:
            shown = line[: len(line.plain.rstrip())]
            print(shown.coloured() if self.has_colour else shown.plain, file=self.file)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Sequence[Text]]],
    width: int,
    *,
    unfolded: Collection[str],
    to_the_right: Collection[str],
) -> list[Text]:
    """Lay out rows whose cells are lists of lines. The widest columns are folded until all fit."""
    rows = [[[Text.styled(header, "bold")] for header in headers], *rows]
    widths = [max(line.width for cell in column for line in cell) for column in zip(*rows)]
    foldable = [place for place, header in enumerate(headers) if header not in unfolded]
    for _ in range(sum(widths) + len(_GAP) * (len(headers) - 1) - width):
        widest = max(foldable, key=widths.__getitem__)
        widths[widest] -= widths[widest] > _NARROWEST_COLUMN
    lines = []
    for row in rows:
        cells = [
            [piece for line in cell for piece in line.wrap(room)] for cell, room in zip(row, widths)
        ]
        for pieces in itertools.zip_longest(*cells, fillvalue=Text()):
            parts: list[Text | str] = []
            for header, room, piece in zip(headers, widths, pieces):
                padding = " " * (room - piece.width)
                parts += (padding, piece) if header in to_the_right else (piece, padding)
                parts.append(_GAP)
            lines.append(Text.assemble(*parts[:-1]))
    return lines
