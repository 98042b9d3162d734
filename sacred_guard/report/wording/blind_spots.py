"""Words what was not judged, because a probe failed or was passed over."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.recorded.blind_spots import BlindSpot

#: For each blind spot: what was not judged, and the hint of a fault that it could hide.
_WORDS: dict[BlindSpot, tuple[str, str]] = {
    "updates": ("the time of some steps", "most of the run was not timed"),
    "log_calls": ("the cost of log calls", "most of the run was not timed"),
    "stacks": ("which lines take the time", "some steps took longer, and it is not known why"),
    "contention": ("other threads and processes", ""),
    "workers": ("what happens inside the workers", ""),
    "memory": ("memory", "memory was not read for most of the run"),
    "gpu": ("the GPU's memory and its other users", ""),
    "holders": ("which containers grow", "memory keeps rising, and it is not known what holds it"),
    "heap": (
        "objects that no variable leads to",
        "memory keeps rising, and it is not known what holds it",
    ),
}


def not_judged(spots: Mapping[BlindSpot, bool]) -> str:
    """The sentences that say what was not judged and why, or nothing if all was."""
    failed = "; ".join(_WORDS[spot][0] for spot in spots if spot != "heap")
    sentences = [f"Not judged in full, because measuring failed: {failed}."] if failed else []
    if "heap" in spots:
        sentences.append(
            f"Not judged, because the heap was too large to search: {_WORDS['heap'][0]}."
        )
    return " ".join(sentences)


def doubt(spots: Mapping[BlindSpot, bool]) -> str:
    """Why a run with no finding is not called healthy, or nothing if no blind spot is the cause."""
    hints = dict.fromkeys(_WORDS[spot][1] for spot, could_hide in spots.items() if could_hide)
    return f"This run cannot be called healthy: {'; '.join(hints)}." if hints else ""
