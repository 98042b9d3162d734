"""The journal's format: one JSON object a line, only ever appended to.

Records are the model's own dataclasses, so a field that is added there is stored as well. What
recurs from record to record, such as a site or the name of a holder, is written once as a `key`.
"""

from __future__ import annotations

from typing import Union

from ..model import MemorySnapshot, Note, Process, Window
from ..model.recorded.endings import Death, PeakSnapshot, RunState

VERSION = 3
PATTERN = "journal-*.jsonl"
END = b'{"record":"end"}\n'
#: Added after the end of a trial's journal, once the next trial of its process has begun.
FOLLOWED = b'{"record":"followed"}\n'

Record = Union[Process, Window, MemorySnapshot, Note, RunState, Death]
#: The name under which each kind of record is stored.
RECORD_NAMES: dict[type, str] = {
    Process: "process",
    Window: "sample",
    MemorySnapshot: "reading",
    Note: "note",
    PeakSnapshot: "peak",
    RunState: "state",
    Death: "death",
}
