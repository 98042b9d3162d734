"""Any CSV or JSON Lines table with a column of steps and a column of times."""

from __future__ import annotations

from ...model import Timeline
from .. import columns, tables
from ..text import File
from . import Detail, Format, Source


def recognises(file: File) -> bool:
    return tables.has_header(file, columns.is_header)


def read(source: Source) -> Timeline:
    table = tables.read(source.paths[0], columns.is_header, columns.is_wanted)
    return columns.timeline_of("a table", table)


FORMAT = Format(recognises, read, Detail.GUESSED)
