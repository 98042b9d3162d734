"""Training loops with one planted fault each, for verdicts.py.

At strength 0 a fault is replaced by its healthy twin. Otherwise the strength is, for a fault of
time, roughly the mean extra time as a share of the healthy time, and for a leak, MB a second.
What the fault really cost is written to the file `cost`: all time beyond the CPU time of the loop's
fixed work, as a share of that work.
"""

from . import contention, leaked_objects, leaked_resources, look_alikes, slow_code, slow_logging
from .job import CASES

__all__ = [
    "CASES",
    "contention",
    "leaked_objects",
    "leaked_resources",
    "look_alikes",
    "slow_code",
    "slow_logging",
]
