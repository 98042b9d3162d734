"""The frozen records that cross the layers. What was not measured is None or empty, never 0."""

from .memory import Holder, MemorySnapshot
from .places import Location, Site
from .process import LAUNCHER, Process
from .reports import Cause, Finding, Identity, Pace, Report, RunReport, Symptom, Unreadable, Verdict
from .timeline import BeatHistory, Note, Timeline
from .windows import OWN_THREADS, OWN_WORKERS, Window, merge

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
    "Pace",
    "Process",
    "Report",
    "RunReport",
    "Site",
    "Symptom",
    "Timeline",
    "Unreadable",
    "Verdict",
    "Window",
    "merge",
]
