"""What was recorded about memory and other resources."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Holder:
    """Something that has been seen to grow, at one moment."""

    name: str
    type: str
    length: float
    unit: str = "items"
    item_bytes: float = 0
    chain: str = ""  # The references that lead to it from a name that the user knows.
    limit: float | None = None
    logger: bool = False
    used_by: str = ""  # Sampled functions that mention it and `function:line`, with spaces.


@dataclass(frozen=True)
class Reading:
    """What the process held at one moment."""

    at: float
    updates: float
    rss_bytes: float
    reserved_bytes: float  # Stays flat while a preallocated buffer fills.
    python_blocks: float
    free_bytes: float | None = None
    cuda_bytes: float | None = None
    cuda_free_bytes: float | None = None
    holders: tuple[Holder, ...] = ()
