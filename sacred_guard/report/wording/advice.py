"""The fix for each kind of growth, and for the slow lines of well-known libraries.

This knowledge chooses advice only. No verdict depends on it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ...model import Holder, Site
from ...model.conclusions.growth import Container, GrowthSource
from ...model.recorded.memory import OBJECTS


class Entry(NamedTuple):
    """Advice for a holder that has every property given. `{name}` stands for the holder."""

    key: str
    advice: str
    name: str = ""  # A pattern, as are `type` and `library`.
    type: str = ""
    unit: str = ""
    library: str = ".*"
    trait: str = ""
    logger: bool = False
    bulk: bool = False

    def fits(self, holder: Holder) -> bool:
        return bool(
            re.search(self.name, holder.name)
            and re.search(self.type, holder.type)
            and self.unit in ("", holder.unit)
            and re.fullmatch(self.library, holder.library)
            and self.trait in ("", *holder.traits)
            and self.bulk <= bool(holder.bulk)
            and self.logger <= holder.logger
        )


#: The first entry that fits is used.
HOLDERS = (
    Entry(
        "writers",
        "Create the writer once and reuse it, or `close()` each one.",
        type="^resource$",
        logger=True,
    ),
    Entry(
        "descriptors",
        "Close each file or socket when it is done with, as `with open(...)` does.",
        unit="descriptors",
    ),
    Entry(
        "threads",
        "Let each thread end and `join()` it, or reuse one `ThreadPoolExecutor`.",
        unit="threads",
    ),
    Entry(
        "processes",
        "End each child and `wait()` for it, or start one pool and reuse it.",
        unit="processes",
    ),
    Entry(
        "info tensors",
        "Store numbers in `{name}`, with `.item()`, in place of tensors. Save a large tensor to a "
        "file, and pass that to `add_artifact`.",
        name=r"\binfo\b",
        trait="tensors",
        logger=True,
    ),
    Entry("info", "Let the guard cap it: run with `--cap-info`.", name=r"\binfo\b", logger=True),
    Entry(
        "logger",
        "Let the guard cap it: run without `--watch-only`. Or log less often.",
        library=r"sacred|tensorboard\w*|torch|",
        logger=True,
    ),
    Entry(
        "handlers",
        "Add the handler once, outside the loop, or call `logger.removeHandler(handler)`.",
        library="logging",
        name="handlers$",
    ),
    Entry("tracker", "Log less often, or smaller values: the logger keeps them all.", logger=True),
    Entry(
        "inherited",
        "Keep `{name}` in a few NumPy arrays or tensors in place of many Python objects. Reading "
        "an object writes to its reference count, so each worker copies the page that it is on.",
        trait="inherited",
    ),
    Entry(
        "hooks",
        "Keep the handle that registering a hook returns and call `handle.remove()`, or register "
        "the hooks once.",
        name=r"_hooks$",
    ),
    Entry(
        "metric",
        "Call `metric.reset()` after `compute()`, and compute once an epoch. Until it is reset, "
        "the metric keeps every batch.",
        library="torchmetrics",
    ),
    Entry(
        "figures",
        "Call `plt.close(fig)` when the figure is saved or logged. Until then pyplot keeps it.",
        name=r"\bfigs$",
    ),
    Entry(
        "artists",
        "Call `ax.clear()` before drawing, or update one artist with `set_data`. Each call to "
        "`imshow` or `plot` adds to the axes.",
        library="matplotlib",
    ),
    Entry(
        "exceptions",
        "Store `repr(error)` or `traceback.format_exc()` in `{name}`. An exception keeps every "
        "variable of the functions that it passed through.",
        trait="traceback",
    ),
    Entry(
        "graph",
        "Call `.detach()` on each tensor that goes into `{name}`, or update it under "
        "`torch.no_grad()`. As it is, it keeps the autograd graph of every step.",
        unit="graph nodes",
    ),
    Entry(
        "graphs",
        "Store the `.item()` of each tensor in `{name}`, or its `.detach()` if it has several "
        "numbers. Each tensor keeps its whole autograd graph.",
        trait="graph",
    ),
    Entry(
        "cycle",
        "Replace `itertools.cycle(loader)` with a generator that runs `while True: yield from "
        "loader`. `cycle` keeps every item, in order to replay it.",
        type="^cycle",
    ),
    Entry(
        "views",
        "Store a `.copy()` or `.clone()` of each slice in `{name}`. A slice keeps the whole "
        "array that it was cut from.",
        trait="view",
    ),
    Entry(
        "shared",
        "Store a `.clone()` of each tensor in `{name}`, or only the numbers that you need. A "
        "tensor from a DataLoader's worker keeps shared memory and a descriptor.",
        trait="shared",
    ),
    Entry(
        "cuda",
        "Store `tensor.item()` or `tensor.cpu()` in `{name}`, which frees the GPU's copy.",
        trait="cuda",
    ),
    Entry("cache", "Give the cache a bound: `@lru_cache(maxsize=1024)`.", type="lru_cache"),
    Entry(
        "queue",
        "Take the items out of the queue as fast as they are put in. If another thread or process "
        "takes them, a `maxsize` makes the producer wait for it.",
        name=r"\.(queue|_queue|_buffer)$",
        library="queue|multiprocessing|asyncio",
    ),
    Entry(
        "written",
        "Append only the new items of `{name}` to the file, and then `clear()` it. The file is "
        "written from it, so dropping old items any sooner would lose them.",
        trait="written",
        unit="items",
    ),
    Entry(
        "concatenated",
        "Keep only the recent part of `{name}`, or write the new part to disk. Joining it on "
        "also copies all the rest each time.",
        unit="bytes",
    ),
    Entry(
        "chain",
        "Each `{name}` refers to an earlier one, which keeps them all. Set that reference to "
        "`None` once it has been used.",
        trait="chain",
    ),
    Entry(
        "cycles",
        "Each `{name}` is in a reference cycle, which only the garbage collector can free, and it "
        "does so too seldom. Make the reference back a `weakref.proxy`, or call `gc.collect()` "
        "now and then.",
        trait="cycle",
    ),
    Entry(
        "objects",
        "The program keeps its `{name}` objects. `objgraph.show_backrefs` draws what holds one.",
        type=f"^{OBJECTS}$",
    ),
    Entry(
        "bulk beside tensors",
        "Leave `{bulk}` out of the items of `{name}`, and keep the other tensors as plain numbers, "
        "with `.item()`. Or `clear()` it once its items have been used.",
        trait="tensors",
        bulk=True,
    ),
    Entry(
        "bulk",
        "Leave `{bulk}` out of the items of `{name}`, or `clear()` it once they have been used.",
        bulk=True,
    ),
    Entry(
        "table",
        "Remove entries from `{name}` once they are no longer needed, or empty it with `clear()` "
        "at each epoch.",
        type=r"(?i)^\w*(dict|set|counter)\b",
    ),
    Entry(
        "tensors",
        "Store only the figure that you need of each tensor in `{name}`, such as "
        "`.mean().item()`, or `clear()` it once they have been used.",
        type=" of Tensor$",
    ),
    Entry(
        "list",
        "`{name}` keeps every item. If only recent ones are needed, make it a "
        "`collections.deque(maxlen=...)`, or `clear()` it once they have been used. If all are, "
        "make it a `sacred_guard.History`, which keeps them on disk.",
    ),
)

#: These fit almost anything, so what is known of the symptom says more.
_GENERAL = ("written", "bulk beside tensors", "bulk", "table", "tensors", "list")
_SMALLER_BOUND = "Lower the bound of `{name}`, or store smaller items, such as uint8 frames."
_RESCANNED = (
    "That line goes over all of `{name}`, which keeps growing. Have it go over only the new or "
    "the recent items, or keep a running total."
)
_RECORD_ALLOCATIONS = (
    "Record a short run with `memray run --native`, which shows what allocates it."
)
WITHOUT_A_HOLDER = {
    "allocator": "Keep plain numbers (`.item()`, `.tolist()`) or fill one preallocated array, in "
    "place of small tensors made between large ones. Or start the job with "
    "`MALLOC_MMAP_THRESHOLD_=65536`, so that large blocks go back to the system.",
    "copies": "Keep the data that workers read in a few NumPy arrays or tensors, in place of many "
    "Python objects.",
    "native": _RECORD_ALLOCATIONS,
    "python": _RECORD_ALLOCATIONS,
    "unseen": "Run it under `sacred-guard run`, which names the container and the line.",
}
_IN_A_CHILD = "Restart that process now and then, or find its leak with a tool such as heaptrack."
_ON_THE_GPU = "Record `torch.cuda.memory._record_memory_history()`, which shows what allocates it."

#: By a pattern for the library function that a slow line calls.
SITES = {
    r"savefig|imshow": "Draw less often, or draw once and update the artist with `set_data`.",
    r"subprocess|Popen|check_output": "Start the process less often, or ask a library for the "
    "figure, as `torch.cuda.memory_allocated()` gives a GPU's memory.",
    r"^device$": "That line only waits for the work that was queued before it. Find what keeps the "
    "device busy with `torch.profiler` or `jax.profiler`.",
    r"concat|[vh]stack": "Collect the parts in a list, and join them once.",
    r"deepcopy": "Copy only what changes, or copy less often.",
    r"\b(save|savez|dump|to_csv)$": "Write less often, or append only what is new.",
}


def entry_for(holder: Holder) -> Entry:
    return next(entry for entry in HOLDERS if entry.fits(holder))


def for_source(source: GrowthSource) -> str:
    if container := source.kept_by or source.container:
        holder, entry = container.holder, entry_for(container.holder)
        if source.kind == "allocator" and entry.key in _GENERAL:
            return WITHOUT_A_HOLDER["allocator"]
        cannot_fit = "count" not in (source.pool, holder.pool) and holder.limit is not None
        return _filled_in(_SMALLER_BOUND if cannot_fit else entry.advice, holder)
    if source.kind == "unseen" and (source.child or source.pool == "cuda"):
        return _IN_A_CHILD if source.child else _ON_THE_GPU
    return WITHOUT_A_HOLDER[source.kind]


def for_container(container: Container) -> str:
    """The advice for a container that slows each step."""
    entry = entry_for(container.holder)
    is_about_bytes = entry.key in ("list", "bulk beside tensors", "bulk", "tensors")
    return _filled_in(_RESCANNED if is_about_bytes else entry.advice, container.holder)


def _filled_in(advice: str, holder: Holder) -> str:
    return advice.format(name=holder.name, bulk=holder.bulk)


def for_site(site: Site) -> str | None:
    called = site.kind if site.kind in ("subprocess", "device") else site.callee
    return next((advice for pattern, advice in SITES.items() if re.search(pattern, called)), None)
