"""Sorts the stacks that py-spy saw into training, Sacred's heartbeat, and the other threads."""

from __future__ import annotations

import dataclasses
import itertools
import linecache
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..model import Site, Window
from ..runtime.libraries import is_logger
from ..spying.calls import Program, is_calling, is_in, module_of
from ..spying.spy import SpiedThread, Stack
from ..stacks.sites import as_device_wait

#: A main thread that waits for other threads for more of its time has left the loop to one.
_ONLY_WAITS = 0.95
_WAITS_FOR_WORKERS = ("multiprocessing", "concurrent.futures", "joblib", "torch.utils.data")
_OUTPUT_PART = "captured output and its filter"


def main_thread(threads: Sequence[SpiedThread], pid: int) -> SpiedThread:
    return max(threads, key=lambda t: (t.id == pid, t.name == "MainThread", len(t.stacks)))


def training_thread(threads: Sequence[SpiedThread], pid: int) -> SpiedThread:
    """Choose the main thread or, if it only waits, the one with the most different stacks."""
    main = main_thread(threads, pid)
    if sum(map(_waits_for_thread, main.stacks)) < _ONLY_WAITS * len(main.stacks):
        return main
    working = [
        thread
        for thread in threads
        if not all(map(_waits_for_thread, thread.stacks)) and not _logger_of(thread)
    ]
    return max(working, key=lambda thread: len(set(thread.stacks)), default=main)


def with_stacks(
    window: Window,
    program: Program,
    trainer: SpiedThread,
    threads: Sequence[SpiedThread],
    gil_holders: Sequence[SpiedThread],
    worker_stacks: Sequence[Stack],
) -> Window:
    """Add where the training thread's time went, and who kept the GIL from it."""
    heartbeat = next((thread for thread in threads if any(map(_is_beating, thread.stacks))), None)
    beating = list(map(_is_beating, heartbeat.stacks)) if heartbeat else []
    beat_seconds = window.seconds * sum(beating) / max(len(trainer.stacks), len(beating))

    beat_parts: dict[str, float] = defaultdict(float)
    loggers: dict[str, float] = defaultdict(float)
    others: dict[str, float] = defaultdict(float)
    uses_tensorboardx = "tensorboardX" in map(_logger_of, threads)
    for holder in gil_holders:
        if holder.id == trainer.id:
            continue
        if heartbeat and holder.id == heartbeat.id:
            for stack in filter(_is_beating, holder.stacks):
                beat_parts[_beat_part(stack)] += holder.seconds / len(holder.stacks)
        elif logger := _logger_of(holder):
            loggers[f"{logger} background threads"] += holder.seconds
        elif holder.name == "QueueFeederThread" and uses_tensorboardx:  # It feeds each event.
            loggers["tensorboardX background threads"] += holder.seconds
        else:
            others[_describe(holder, program)] += holder.seconds

    # The GIL that others hold costs the training thread nothing while it works without it.
    held = sum(sum(table.values()) for table in (beat_parts, loggers, others))
    own_seconds = window.seconds - (min(held, window.blocked) if window.cpu else 0)
    shares = _shares_by_site(program, trainer.stacks, worker_stacks)
    for site, share in _device_waits(program, window, trainer, gil_holders):
        shares[site] = max(0.0, shares[site] - share)
        shares[as_device_wait(site)] += share
    return dataclasses.replace(
        window,
        stack_samples=len(trainer.stacks),
        sites={site: own_seconds * share for site, share in shares.items()},
        beats=sum(is_beat for is_beat, _ in itertools.groupby(beating)),
        beat_seconds=beat_seconds,
        # At least this much of its CPU time does not fit between the beats.
        cpu_during_beats=max(0.0, (window.cpu or 0) - (window.seconds - beat_seconds)),
        beat_parts=dict(beat_parts),
        logger_threads=dict(loggers),
        user_threads=dict(others),
    )


def interludes(program: Program, trainer: SpiedThread) -> dict[str, int]:
    """Count the separate times that the thread was seen in each kind of occasional work."""
    sites = {stack: program.site_of(stack) for stack in set(trainer.stacks)}
    kinds = (site.purpose.interlude for stack in trainer.stacks if (site := sites[stack]))
    return dict(Counter(kind for kind, _ in itertools.groupby(kinds) if kind))


def _shares_by_site(
    program: Program, stacks: Sequence[Stack], worker_stacks: Sequence[Stack] = ()
) -> dict[Site, float]:
    """Share out the time by site. A wait for workers goes to the lines that they are busy in."""
    in_worker = _shares_by_site(program, worker_stacks) if worker_stacks else {}
    busy = {site: share for site, share in in_worker.items() if not site.waits}
    shares: dict[Site, float] = defaultdict(float)
    for stack, count in Counter(stacks).items():
        if site := program.site_of(stack):
            share = count / len(stacks)
            awaited = busy if site.waits and is_calling(stack, *_WAITS_FOR_WORKERS) else {}
            for line, part in awaited.items():
                shares[line._replace(purpose=site.purpose)] += share * part
            shares[site] += share * (1 - sum(awaited.values()))
    return shares


def _device_waits(
    program: Program, window: Window, trainer: SpiedThread, gil_holders: Sequence[SpiedThread]
) -> Iterator[tuple[Site, float]]:
    """Yield each site that reads a device's values, with its share of time without the GIL."""
    with_gil: dict[Stack, float] = defaultdict(float)
    for holder in gil_holders:
        for stack in holder.stacks if holder.id == trainer.id else ():
            with_gil[stack] += holder.seconds / len(holder.stacks) / trainer.seconds
    for stack, count in Counter(trainer.stacks).items():
        share = count / len(trainer.stacks) - with_gil[stack]
        # Only the thread's totals are known, so they tell whether this time could be spinning.
        # A thread that spins on a busy machine waits for a core for much of its time.
        is_running = (window.cpu or 0) + (window.cpu_wait or 0) > share * window.seconds / 2
        site = program.site_of(stack)
        if site and share > 0 and program.can_wait_for_device(site, stack, is_running=is_running):
            yield site, share


def _waits_for_thread(stack: Stack) -> bool:
    return not stack or is_in(stack[0], "threading")


def _logger_of(thread: SpiedThread) -> str:
    """Name the logging library that started the thread, if one did."""
    for frame in reversed(max(thread.stacks, key=len)):
        if not is_in(frame, "threading", "concurrent.futures"):
            module = module_of(frame.path)
            return module.partition(".")[0] if is_logger(module) else ""
    return ""


def _describe(thread: SpiedThread, program: Program) -> str:
    site = program.site_of(Counter(thread.stacks).most_common(1)[0][0])
    return f"{site.function} ({site.file})" if site else thread.name


def _is_beating(stack: Stack) -> bool:
    return any(frame.function == "_emit_heartbeat" and is_in(frame, "sacred") for frame in stack)


def _beat_part(stack: Stack) -> str:
    """Name this part of a beat as a guarded run does."""
    functions = [frame.function for frame in stack]
    if "_get_captured_output" in functions or "save_cout" in functions:
        return _OUTPUT_PART
    if "_safe_call" not in functions[1:]:
        return "gathering the new metrics"
    handler = stack[functions.index("_safe_call", 1) - 1]
    logs_metrics = handler.function == "log_metrics"
    if is_in(handler, "sacred.observers.mongo"):
        return f"MongoObserver {'pushes metrics' if logs_metrics else 'resends info and output'}"
    if not is_in(handler, "sacred.observers.file_storage"):
        return f"{handler.name} ({os.path.basename(handler.path)})"
    saves_info = "info.json" in linecache.getline(handler.path, handler.line)
    file = "metrics.json" if logs_metrics else "info.json" if saves_info else "run.json"
    return f"FileStorageObserver rewrites {file}"
