"""Any CSV or JSON Lines table with a column of steps and a column of times."""

from __future__ import annotations

from ...model import Timeline
from ..parsing import tables
from ..parsing.text import File
from ..timing import columns
from . import Detail, Format, RunLog


def recognises(file: File) -> bool:
    return tables.has_header(file, columns.is_header)


def read(log: RunLog) -> list[Timeline]:
    table = tables.read(log.path, columns.is_header, columns.is_wanted)
    return columns.of_table("a table", table)


FORMAT = Format(recognises, read, Detail.GUESSED)
