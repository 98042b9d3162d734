"""Reads text files a block at a time, without the codes that move or colour a terminal."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ...model.errors import InputError

#: Larger text is refused unread, so that a wrong path costs no time.
MAX_FILE_BYTES = 2_000_000_000
BLOCK_CHARS = 1 << 20
_EXCERPT_PART_BYTES = 1 << 16
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
#: Such as train.log.1, job.o4711 and stdout, beside the usual suffixes.
_TEXT_NAME = re.compile(
    r"\.(log|txt|out|err|stdout|stderr|csv|tsv|json|jsonl|ndjson|[oe]\d+)(\.\d+)?$"
    r"|^(std(out|err)|log|output)$",
    re.IGNORECASE,
)


@dataclass
class File:
    """A file that each format is asked to recognise."""

    path: Path
    named: bool = False  # The user gave this very path, so it is looked into whatever its name.

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def may_be_text(self) -> bool:
        return self.named or bool(_TEXT_NAME.search(self.name))

    @functools.cached_property
    def excerpt(self) -> str:
        """The start, middle and end of a text file: a log can begin and end with much else."""
        if not self.may_be_text:
            return ""
        with open(self.path, "rb") as file:
            size = self.path.stat().st_size
            if size <= 3 * _EXCERPT_PART_BYTES:
                parts = [file.read(size)]
            else:
                parts = []
                for start in (0, size // 2, size - _EXCERPT_PART_BYTES):
                    file.seek(start)
                    parts.append(file.read(_EXCERPT_PART_BYTES))
        decoded = b"\n".join(parts).decode("utf-8-sig", errors="replace")
        return _plain(decoded.replace("\r\n", "\n").replace("\r", "\n"))


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path.name} is not a regular file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} has {round(size / 1e9, 2):g} GB, past the limit of 2 GB")


def opened(path: Path) -> TextIO:
    """Open a file so that a carriage return ends a line, as it ends each drawing of a bar."""
    require_readable(path)
    return open(path, encoding="utf-8-sig", errors="replace")


def lines(path: Path) -> Iterator[str]:
    for block in _blocks(path):
        yield from block.removesuffix("\n").split("\n")


def matches(path: Path, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
    for block in _blocks(path):
        yield from pattern.finditer(block)


def _blocks(path: Path) -> Iterator[str]:
    """Yield blocks that each end with a line, unless that line is longer than a block."""
    with opened(path) as file:
        while block := file.read(BLOCK_CHARS):
            yield _plain(block + file.readline(BLOCK_CHARS))


def _plain(text: str) -> str:
    return _TERMINAL_CODES.sub("", text).replace("\b", "").replace("\N{NO-BREAK SPACE}", " ")
