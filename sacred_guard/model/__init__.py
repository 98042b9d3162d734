"""The frozen records that cross the layers. What was not measured is None or empty, never 0."""

from .memory import Holder, Reading
from .places import Location, Site
from .process import LAUNCHER, Process
from .reports import Cause, Finding, Pace, Report, RunReport, Symptom, Unreadable, Verdict
from .samples import OWN_THREADS, OWN_WORKERS, Sample, merge
from .timeline import BeatHistory, Note, Timeline

__all__ = [
    "LAUNCHER",
    "OWN_THREADS",
    "OWN_WORKERS",
    "BeatHistory",
    "Cause",
    "Finding",
    "Holder",
    "Location",
    "Note",
    "Pace",
    "Process",
    "Reading",
    "Report",
    "RunReport",
    "Sample",
    "Site",
    "Symptom",
    "Timeline",
    "Unreadable",
    "Verdict",
    "merge",
]
