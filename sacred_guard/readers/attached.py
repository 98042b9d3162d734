"""The file in which `attach --out` keeps what it saw: one timeline, as JSON."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import msgspec

from ..errors import InputError, redact
from ..model import Timeline
from . import limits

NAME = "attached.json"
VERSION = 1
#: JSON's keys are text, so a table by site or by line is stored as its pairs, under this key.
_PAIRS = "$pairs"


def write(path: Path, timeline: Timeline) -> None:
    content = msgspec.to_builtins(timeline, enc_hook=lambda number: number.tolist())
    path.write_text(json.dumps({"version": VERSION, "timeline": _packed(content)}))


def read(path: Path) -> Timeline:
    limits.require_readable(path)
    try:
        content = json.loads(path.read_bytes(), object_hook=_unpacked)
        if content["version"] != VERSION:
            raise InputError(
                f"{path.name} has format version {content['version']!r}, and this release reads "
                f"{VERSION}: upgrade sacred-guard"
            )
        return msgspec.convert(content["timeline"], Timeline, strict=False)
    except (msgspec.MsgspecError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path.name} is damaged: {error!s:.120}") from None


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _packed(each) for key, each in value.items()}
        return {_PAIRS: _packed(list(value.items()))}
    if isinstance(value, (list, tuple)):
        return list(map(_packed, value))
    return redact(value) if isinstance(value, str) else value


def _unpacked(table: dict[str, Any]) -> dict[Any, Any]:
    return {_hashable(key): each for key, each in table[_PAIRS]} if _PAIRS in table else table


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
