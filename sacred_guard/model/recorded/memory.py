"""What was recorded about memory and other resources."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .places import Frame

#: The `Holder.type` of what is no container: a count of one class's live objects, and a count of
#: threads, descriptors or processes.
OBJECTS, RESOURCE = "type", "resource"

#: What can run out: the machine's memory, a GPU's, or a number of threads or the like.
Pool = Literal["memory", "cuda", "count"]


class Lines(NamedTuple):
    """Consecutive lines of the user's code. `file` is as in `Frame`."""

    file: str
    first: int
    last: int


@dataclass(frozen=True)
class Holder:
    """Something that has been seen to grow, at one moment."""

    name: str
    type: str
    length: float
    unit: str = "items"
    item_bytes: float = 0
    chain: str = ""  # The references that lead to it from a name that the user knows.
    limit: float | None = None  # A container's own bound, or the system's limit on a resource.
    logger: bool = False
    used_by: str = ""  # Only in version 1 journals, where it stands in for `used_at`.
    added_at: Frame | None = None  # The user's line that adds to it.
    used_at: tuple[Lines, ...] = ()  # The user's lines whose work goes through it.
    library: str = ""  # The package whose object owns it, unless the user's own object does.
    #: Its items may weigh most by an autograd "graph" or as a "view" of a larger array, keep a
    #: "traceback", hold "tensors", lie in "cuda" or in "shared" memory, or be "opaque" and weigh
    #: far more than could be seen. It may itself be "inherited" by a forked worker from its parent,
    #: "drained" by its library, or "written" to a file. Counted objects may form a "chain", or
    #: each be in a reference "cycle".
    traits: tuple[str, ...] = ()
    containers: int = 1  # Like containers count as one, such as the hooks of every layer.
    bulk: str = ""  # The field that weighs most of an item, if items have several.

    @property
    def is_table(self) -> bool:
        """Whether it has keys, so that adding an item again leaves it as long as it was."""
        return bool(re.match(r"(?i)\w*(dict|set|counter|cache_wrapper)\b", self.type))

    @property
    def has_tensors(self) -> bool:
        return "tensors" in self.traits or self.type.endswith(" of Tensor")

    @property
    def pool(self) -> Pool:
        return "count" if self.type == RESOURCE else "cuda" if "cuda" in self.traits else "memory"


@dataclass(frozen=True)
class Children:
    """The totals of the descendant processes that have one name."""

    name: str
    pids: tuple[int, ...]
    rss_bytes: float
    reserved_bytes: float | None = None
    inherited_bytes: float | None = None


@dataclass(frozen=True)
class MemorySnapshot:
    """What the process held at one moment."""

    at: float  # On the clock of `Window.end`. Earlier trials in the same process come before zero.
    updates: float
    rss_bytes: float  # With swap, and without cached files, where the system tells them apart.
    reserved_bytes: float | None = None  # Stays flat while a preallocated buffer fills.
    python_blocks: float | None = None
    free_bytes: float | None = None
    cuda_bytes: float | None = None
    cuda_free_bytes: float | None = None
    holders: tuple[Holder, ...] = ()
    inherited_bytes: float | None = None  # The part of `rss_bytes` that is shared with a parent.
    allocator_free_bytes: float | None = None  # Freed by the program, and kept by malloc.
    children: tuple[Children, ...] = ()
    holders_age: float = 0  # Seconds by which the census of containers and objects came earlier.
    trial: int = 0  # How many runs came before this one in the same process.
    step: float | None = None  # The latest, as the user counts them.

    @property
    def job_bytes(self) -> float:
        """The memory of the process, its descendants and its GPU together."""
        children = sum(group.rss_bytes for group in self.children)
        return self.rss_bytes + children + (self.cuda_bytes or 0)
