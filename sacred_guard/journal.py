"""The journal's format: one JSON object a line, only ever appended to.

Records are the model's own dataclasses, so a field that is added there is stored as well. What
recurs from record to record, such as a site or the name of a holder, is written once as a `key`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Union

import msgspec

from .errors import InputError, redact
from .model import Note, Process, Reading, Sample, Site, Timeline
from .model.places import Frame

VERSION = 2
PATTERN = "journal-*.jsonl"
END = b'{"record":"end"}\n'
#: Added after the end of a trial's journal, once the next trial of its process has begun.
FOLLOWED = b'{"record":"followed"}\n'

Record = Union[Process, Sample, Reading, Note]
#: Gives the text of a line of the user's code, and perhaps of its neighbours, by line number.
SourceFinder = Callable[[str, int], Mapping[int, str]]

_RECORDS = {kind.__name__.lower(): kind for kind in (Process, Sample, Reading, Note)}
_MOST_KEYS = 10_000
_LARGEST_NUMBER = 1e30
_DAMAGE = (msgspec.MsgspecError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


def line_of(record: str, **content: Any) -> bytes:
    """One of the small records: `facts`, `pause` or `problem`."""
    return _line({"record": record, **{name: _plain(value) for name, value in content.items()}})


def encode(record: Record) -> bytes:
    """A record that stands alone."""
    return Encoder().encode(record)


class Encoder:
    """Encodes the records of one journal, each after the keys and source lines that it needs."""

    def __init__(self, find_source: SourceFinder = lambda file, line: {}) -> None:
        self._find_source = find_source
        self._keys: dict[Any, int] = {}
        self._next_key = 0
        #: The lines of code that have been recorded, as in `Timeline.sources`.
        self.sources: dict[tuple[str, int], str] = {}
        self._lines: list[bytes] = []

    def encode(self, record: Record, worker: int = 0) -> bytes:
        """`worker` numbers the workers whose records this process keeps beside its own."""
        if len(self._keys) > _MOST_KEYS:
            self.forget_keys()
        content: dict[str, Any] = {"record": type(record).__name__.lower()}
        if worker:
            content["of"] = worker
        if isinstance(record, Process):  # It comes first, so it cannot use a key.
            content |= {"version": VERSION} | _plain(record)
        else:
            content |= {name: self._shortened(value) for name, value in _given(record).items()}
        lines, self._lines = self._lines, []
        return b"".join([*lines, _line(content)])

    def forget_keys(self) -> None:
        """Define each key again when it is next used, for a reader that missed earlier lines."""
        self._keys, self.sources = {}, {}

    def _shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._key(label): _plain(amount) for label, amount in value.items()}
        if type(value) is tuple:
            return list(map(self._shortened, value))
        if dataclasses.is_dataclass(value):
            given = _given(value)
            numbers = {name: _plain(each) for name, each in given.items() if _is_number(each)}
            rest = tuple(entry for entry in given.items() if entry[0] not in numbers)
            return {"key": self._key(rest, dict(rest)), **numbers}
        return _plain(value)

    def _key(self, identity: Any, value: Any = None) -> int:
        if identity not in self._keys:
            self._keys[identity] = self._next_key = self._next_key + 1
            self._lines.append(line_of("key", id=self._next_key, value=value or identity))
            self._quote(identity)
        return self._keys[identity]

    def _quote(self, value: Any) -> None:
        """Record the text of each line of code that the value names."""
        if isinstance(value, (Site, Frame)):
            for line, text in self._find_source(value.file, value.line).items():
                if (value.file, line) not in self.sources:
                    self.sources[value.file, line] = redact(text)
                    self._lines.append(line_of("source", file=value.file, line=line, text=text))
        if isinstance(value, tuple):
            for part in value:
                self._quote(part)


def _line(content: dict[str, Any]) -> bytes:
    return msgspec.json.encode(content) + b"\n"


def _given(record: Any) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    absent = _absent_values(record.__class__).items()
    return {name: value for name, empty in absent if (value := getattr(record, name)) not in empty}


@functools.cache
def _absent_values(kind: Any) -> dict[str, tuple[Any, ...]]:
    return {field.name: (field.default, {}) for field in dataclasses.fields(kind)}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _plain(value: Any) -> Any:
    """Short numbers, and text with no password."""
    if isinstance(value, float):
        return round(value, 4) if abs(value) >= 1 else float(f"{value:.5g}")
    if isinstance(value, str):
        return redact(value.encode(errors="replace").decode())
    if isinstance(value, (tuple, list)):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value):
        value = _given(value)
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value


def decode(lines: Iterable[bytes]) -> Timeline:
    """The timeline of the process that wrote a journal."""
    return decode_all(lines)[0]


def decode_all(lines: Iterable[bytes]) -> list[Timeline]:
    """That timeline, and then one for each worker that the process kept records of.

    A last line cut short by a kill is normal. Other damage is noted.
    """
    decoder, damaged = _Decoder(), 0
    for line in lines:
        try:
            decoder.add(msgspec.json.decode(line))
        except _DAMAGE:
            damaged += line.endswith(b"\n") and not line.isspace()
    own = decoder.records[0]
    if not own[Process]:
        raise InputError("not a sacred-guard journal: its first record is missing")
    if damaged:
        own[Note].append(Note("damaged_input", f"{damaged} journal lines were unreadable."))
    own[Sample] = [each for each in own[Sample] if min(each.steps, each.updates) > 0]
    workers = sorted(number for number, records in decoder.records.items() if records[Process])
    return [decoder.timeline(number) for number in workers]


class _Decoder:
    def __init__(self) -> None:
        self.records: dict[int, dict[type, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._version = VERSION
        self._keys: dict[int, Any] = {}
        self._facts = Timeline("journal", (), finished=False)
        self._sources: dict[tuple[str, int], str] = {}
        self._pauses: list[tuple[float, float]] = []
        self._problems: list[str] = []

    def add(self, content: dict[str, Any]) -> None:
        """Records and fields that a later release added are passed over."""
        record = content.pop("record")
        if record == "process":
            self._version = _readable(content["version"])
        if record in _RECORDS:
            kind, worker = _RECORDS[record], abs(int(content.pop("of", 0)))
            restore = _restored_from_version_1 if self._version == 1 else self._restored
            values = {name: restore(name, value) for name, value in content.items()}
            if values.get("seconds", 1) > 0:
                self.records[worker][kind].append(msgspec.convert(values, kind, strict=False))
        elif record == "key":
            self._keys[content["id"]] = _tuples(content["value"])
        elif record == "source":
            self._sources[str(content["file"]), int(content["line"])] = str(content["text"])
        elif record == "pause":
            self._pauses.append((_checked(+content["after"]), _checked(+content["seconds"])))
        elif record == "problem":
            self._problems.append(str(content["text"]))
        elif record == "facts":
            self._facts = msgspec.convert(vars(self._facts) | content, Timeline)
        elif record == "end":
            self._facts = dataclasses.replace(self._facts, finished=True)
        elif record == "followed":  # What leaks from trial to trial is the last one's finding.
            self.records[0][Reading] = [each for each in self.records[0][Reading] if each.at >= 0]

    def _restored(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._restored(name, each) for each in value]
        if not isinstance(value, dict):
            return _checked(value)
        if all(map(str.isdigit, value)):
            return {self._keys[int(key)]: _checked(amount) for key, amount in value.items()}
        shared = self._keys[value.pop("key")] if "key" in value else {}
        return shared | {field: self._restored(field, each) for field, each in value.items()}

    def timeline(self, worker: int) -> Timeline:
        records, facts = self.records[worker], self._facts
        return dataclasses.replace(
            facts,
            process=records[Process][-1],
            samples=records[Sample],
            readings=records[Reading],
            notes=records[Note],
            sources=self._sources,
            pauses=self._pauses,
            problems=() if worker else self._problems,
        )


def _readable(version: Any) -> int:
    if version not in (1, VERSION):
        raise InputError(
            f"the journal has format version {version!r}, and this release reads up to "
            f"{VERSION}: upgrade sacred-guard"
        )
    return int(version)


def _restored_from_version_1(name: str, value: Any) -> Any:
    """It had no keys. A table of sites was a list of rows, each ending in its seconds."""
    if name.endswith("sites"):
        return {tuple(site): _checked(seconds) for *site, seconds in value}
    if isinstance(value, list):
        return [_restored_from_version_1(name, each) for each in value]
    if isinstance(value, dict):
        return {label: _checked(each) for label, each in value.items()}
    return _checked(value)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _checked(value: Any) -> Any:
    if _is_number(value) and not abs(value) < _LARGEST_NUMBER:
        raise ValueError("not a measurement")
    return value
