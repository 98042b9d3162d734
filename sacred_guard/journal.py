"""The journal's format: one JSON object a line, only ever appended to."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Union

from .errors import InputError, redact
from .model import Holder, Note, Process, Reading, Sample, Site, Timeline

VERSION = 1
FOLDER = "guard"
PATTERN = "journal-*.jsonl"
END = b'{"record":"end"}\n'
_LARGEST_NUMBER = 1e30

Record = Union[Process, Sample, Reading, Note]
_TEXT_FIELDS = {"axis", "name", "type", "unit", "chain", "used_by", "kind", "summary"}
_TEXT_FIELDS |= {"job", "host", "program", "worker", "job_folder"}


def encode(record: Record) -> bytes:
    head: dict[str, Any] = {"record": type(record).__name__.lower()}
    if isinstance(record, Process):
        head["version"] = VERSION
    return _line(head | _plain(record))


def encode_problem(text: str) -> bytes:
    return _line({"record": "problem", "text": text})


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode() + b"\n"


def _plain(record: Record | Holder) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if value == field.default or value == {}:
            continue
        if field.name == "holders":
            value = [_plain(holder) for holder in value]
        elif field.name.endswith("sites"):
            value = [[*site[:5], round(seconds, 4)] for site, seconds in value.items()]
        elif isinstance(value, dict):
            value = {redact(label): round(seconds, 6) for label, seconds in value.items()}
        elif isinstance(value, float):
            value = round(value, 7)
        elif isinstance(value, str):
            value = redact(value)
        plain[field.name] = value
    return plain


def decode(lines: Iterable[bytes]) -> Timeline:
    """Read a journal. A last line cut short by a kill is normal; other damage is noted."""
    found: dict[str, list[Any]] = {kind: [] for kind in (*_BUILDERS, "problem", "end")}
    damaged = 0
    for line in lines:
        try:
            content = json.loads(line)
            kind = content.pop("record")
            if kind == "process" and content["version"] != VERSION:
                raise InputError(
                    f"the journal has format version {content['version']!r}, and this release "
                    f"reads {VERSION}: upgrade sacred-guard"
                )
            if kind in _BUILDERS:
                found[kind].append(_build(_BUILDERS[kind], content))
            elif kind in found:
                found[kind].append(str(content.get("text")))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            damaged += line.endswith(b"\n") and not line.isspace()
    if not found["process"]:
        raise InputError("not a sacred-guard journal: its first record is missing")
    if damaged:
        found["note"].append(Note("damaged_input", f"{damaged} journal lines were unreadable."))
    return Timeline(
        source="journal",
        process=found["process"][0],
        samples=[s for s in found["sample"] if min(s.seconds, s.steps, s.updates) > 0],
        readings=found["reading"],
        notes=found["note"],
        problems=found["problem"],
        finished=bool(found["end"]),
    )


_BUILDERS = {"process": Process, "sample": Sample, "reading": Reading, "note": Note}


def _build(kind: Any, content: dict[str, Any]) -> Any:
    """Make a record from checked values. Fields that a later release added are passed over."""
    values: dict[str, Any] = {}
    for field in fields(kind):
        if field.name not in content:
            continue
        value = content[field.name]
        if field.name == "holders":
            value = tuple(_build(Holder, holder) for holder in value)
        elif field.name.endswith("sites"):
            value = {
                Site(str(kind_), str(function), str(file), int(line), str(callee)): _number(seconds)
                for kind_, function, file, line, callee, seconds in value
            }
        elif field.default_factory is dict:
            value = {label: _number(seconds) for label, seconds in value.items()}
        else:
            value = str(value) if field.name in _TEXT_FIELDS else _number(value)
        values[field.name] = value
    return kind(**values)


def _number(value: float) -> float:
    if not abs(value) < _LARGEST_NUMBER:
        raise ValueError("not a measurement")
    return value
