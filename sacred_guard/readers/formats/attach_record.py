"""What `attach --out` stored."""

from __future__ import annotations

from ...model import Timeline
from .. import attached
from ..text import File
from . import Detail, Format, Scope, Source


def recognises(file: File) -> bool:
    return file.name == attached.NAME


def read(source: Source) -> Timeline:
    return attached.read(source.paths[0])


FORMAT = Format(recognises, read, Detail.EXPLAINING, Scope.TREE)
