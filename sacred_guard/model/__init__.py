"""The frozen records that cross the layers. What was not measured is None or empty, never 0.

The training process imports this package, so only what it needs is loaded here.
"""

from .errors import Unreadable
from .findings import Cause, Finding, Identity, Symptom, Verdict
from .recorded.memory import Holder, MemorySnapshot
from .recorded.places import Location, Site
from .recorded.process import LAUNCHER, Process
from .recorded.timeline import BeatHistory, Note, Timeline
from .recorded.windows import OWN_THREADS, OWN_WORKERS, Window, merge

__all__ = [
    "LAUNCHER",
    "OWN_THREADS",
    "OWN_WORKERS",
    "BeatHistory",
    "Cause",
    "Finding",
    "Holder",
    "Identity",
    "Location",
    "MemorySnapshot",
    "Note",
    "Process",
    "Site",
    "Symptom",
    "Timeline",
    "Unreadable",
    "Verdict",
    "Window",
    "merge",
]
