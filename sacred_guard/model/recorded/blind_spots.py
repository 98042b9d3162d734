"""What a run's record lacks, because a probe failed or was passed over."""

from __future__ import annotations

from typing import Literal

BlindSpot = Literal[
    "updates", "log_calls", "stacks", "contention", "workers", "memory", "gpu", "holders", "heap"
]

_PLACES: dict[BlindSpot, tuple[str, ...]] = {
    "updates": (
        "counting an update",
        "marking an update",
        "measuring",
        "running the monitor thread",
        "asking a library for its progress",
    ),
    "log_calls": ("timing a log call",),
    "stacks": ("sampling the stack",),
    "contention": (
        "measuring the job's use of the machine",
        "measuring other threads",
        "looking for rivals for the cores",
    ),
    "workers": ("hearing from workers",),
    "memory": ("looking for growth",),
    "gpu": (
        "reading the GPU's memory",
        "reading torch's CUDA memory",
        "starting NVML",
        "asking NVML for free memory",
        "asking NVML who shares the GPU",
        "looking for rivals for the GPU",
    ),
    "holders": ("searching for what grows", "naming what grows", "looking between two updates"),
}


def left_by(problem: str) -> list[BlindSpot]:
    """What the error of a `problem` record leaves unmeasured. Its text names the probe's place."""
    place = problem.removeprefix("internal error while ").partition(" (")[0]
    return [spot for spot, places in _PLACES.items() if place in places]
