"""Writes and reads the file in which `attach --out` keeps its timeline as JSON."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import msgspec

from ...journal.decoder import DAMAGE, as_tuples
from ...journal.later_values import converted
from ...model import Timeline
from ...model.errors import InputError
from ..parsing.text import File, require_readable
from . import Detail, Format, RunLog, Scope

NAME = "attached.json"
VERSION = 2
#: JSON's keys are text, so a table by site or by line is stored as its pairs, under this key.
_PAIRS = "$pairs"
#: The fields of a `Timeline` that are stored under other names, which are those of the journal.
_STORED_NAMES = {"windows": "samples", "snapshots": "readings"}


def write(path: Path, timeline: Timeline) -> None:
    content = msgspec.to_builtins(timeline, enc_hook=lambda number: number.tolist())
    content = {_STORED_NAMES.get(name, name): value for name, value in content.items()}
    path.write_text(json.dumps({"version": VERSION, "timeline": _packed(content)}))


def recognises(file: File) -> bool:
    return file.name == NAME


def read(log: RunLog) -> Timeline:
    require_readable(log.path)
    try:
        content = json.loads(log.path.read_bytes(), object_hook=_unpacked)
        if content["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"{NAME} has format version {content['version']!r}, and this release reads "
                f"up to {VERSION}: upgrade sacred-guard"
            )
        field_names = {stored: name for name, stored in _STORED_NAMES.items()}
        fields = {field_names.get(name, name): each for name, each in content["timeline"].items()}
        return converted(fields, Timeline)
    except DAMAGE as error:
        raise InputError(f"{NAME} is damaged: {error!s:.120}") from None


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _packed(each) for key, each in value.items()}
        return {_PAIRS: _packed(list(value.items()))}
    if isinstance(value, (list, tuple)):
        return list(map(_packed, value))
    return value


def _unpacked(table: dict[str, Any]) -> dict[Any, Any]:
    return {as_tuples(key): each for key, each in table[_PAIRS]} if _PAIRS in table else table


FORMAT = Format(recognises, read, Detail.EXPLAINING, Scope.TREE)
