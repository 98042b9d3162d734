"""One rule for each kind of saving. `report/wording/savings.py` has the words for each kind.

A rule gives its cost and its prediction however small they are. What is too small, or too unsure
to be worth telling, is left out afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from ...model.conclusions.savings import AvoidableCost
from .. import policy
from .step import Shares, UsualStep, total

Costs = Iterator[AvoidableCost]
Rule = Callable[[UsualStep], Costs]

RULES: list[Rule] = []


def _rule(rule: Rule) -> Rule:
    RULES.append(rule)
    return rule


@_rule
def loading_without_workers(step: UsualStep) -> Costs:
    if not (fetching := step.in_mechanism("loading_here")):
        return
    computing = total(fetching) - step.waiting_in(fetching)
    rest = 1 - total(fetching)
    cold = step.cold_caches_after(total(fetching), rest)
    rest -= min(cold, policy.COLD_CACHE_SECONDS / step.seconds)
    handover = policy.BATCH_HANDOVER_SECONDS / step.seconds  # The worker spends as much.
    others_cpu = min(step.job_cpu - computing, rest * max(1, step.torch_threads)) + 2 * handover
    workers, left = _best_workers(step, 1, rest + handover, total(fetching), computing, others_cpu)
    yield _cost("no_workers", fetching, left, workers=workers)


@_rule
def too_few_workers(step: UsualStep) -> Costs:
    waits, now = step.in_mechanism("awaiting_batch"), step.use.loader_workers
    if waits and now:
        # While training waits for them, the workers are all at work all the time.
        computing, rest = min(now, step.job_cpu - step.own_cpu), 1 - total(waits)
        others_cpu = step.job_cpu - computing
        workers, left = _best_workers(step, now + 1, rest, now, computing, others_cpu)
        yield _cost("few_workers", waits, left, workers=workers, now=now)


def _best_workers(
    step: UsualStep, fewest: int, rest: float, loading: float, computing: float, others_cpu: float
) -> tuple[int, float]:
    """The fewest workers that do about as well as any number, and the time that they leave."""

    def time_with(workers: int) -> float:
        busy = min(workers, computing / max(rest, loading / workers))
        # Torch's threads wait for each other, so a worker that takes one's core stops them all.
        crowds = step.torch_threads > 1 and step.torch_threads + busy > step.free_cores
        training = rest + crowds * computing / min(workers, step.free_cores)
        return max(training, loading / workers, (others_cpu + computing) / step.free_cores)

    most = max(fewest, policy.MAX_WAITING_WORKERS, math.ceil(step.free_cores))
    times = {workers: time_with(workers) for workers in range(fewest, most + 1)}
    good_enough = policy.NEAR_BEST * min(times.values())
    return next((workers, time) for workers, time in times.items() if time <= good_enough)


@_rule
def restarted_workers(step: UsualStep) -> Costs:
    starts = step.in_mechanism("starting_workers")
    if step.recurs(starts):
        # Each epoch still waits for its first batch. Workers that training waits for later on too
        # take a step each for a batch, and the others less.
        is_starved = total(step.in_mechanism("awaiting_batch")) > policy.STARVED_SHARE
        rest = 1 - total(starts)
        batch = step.use.loader_workers * rest * (1 if is_starved else 0.5)
        first_batches = step.use.loader_starts * step.seconds * batch if batch else 0
        # Page faults are the training thread's own work, so they cannot exceed its CPU time.
        copying = min(step.use.loader_starts * step.use.after_fork_seconds, step.own_cpu)
        yield _cost("restarted_workers", starts, rest - copying + first_batches)


@_rule
def serial_environments(step: UsualStep) -> Costs:
    count, seconds = step.use.environments, step.use.environment_seconds
    for mechanism in ("dummy_vec_env", "sync_vector_env"):
        if count > 1 and seconds and (stepping := step.in_mechanism(mechanism)):
            share = total(stepping)
            # Each step of the vector waits for its slowest environment, such as one that resets.
            slowest = share / count * step.use.environment_imbalance
            at_once = max(slowest, (share - step.waiting_in(stepping)) / step.free_cores)
            handover = share * policy.ENVIRONMENT_HANDOVER_SECONDS / seconds
            yield _cost(mechanism, stepping, 1 - share + at_once + handover, count=count)


@_rule
def too_many_threads(step: UsualStep) -> Costs:
    threads, cores = step.torch_threads, max(1, math.floor(step.cores))
    # Threads that fit the cores spin while they wait, which is far worse if another job has one.
    advised = math.floor(step.free_cores + policy.SLIGHT_RIVAL_CORES)
    helpers_work = step.job_cpu - step.own_cpu > policy.MAJORITY * step.own_cpu
    if threads <= cores or not helpers_work or step.use.kernel_share is None:
        return
    in_torch = {(site.file, site.line) for site in step.window.sites if site.kind == "learner"}
    waits = step.waiting_in(step.at_sites(lambda s: s.waits or (s.file, s.line) not in in_torch))
    # Threads that share cores sleep and wake at each operation, which shows as time in the kernel.
    work = (1 - waits) * (1 - policy.SWITCH_COST * step.use.kernel_share)
    work *= max(1.0, step.job_cpu / advised)
    left = waits + max(work, policy.MIN_USEFUL_SHARE * step.own_cpu, policy.MIN_OWN_SHARE)
    figures = {"threads": threads, "cores": cores, "advised": advised}
    yield AvoidableCost("threads", 1 - left, 1 / left, figures=figures)


@_rule
def frequent_evaluation(step: UsualStep) -> Costs:
    if step.recurs(parts := step.in_activity("evaluation")):
        yield _less_often("evaluation", parts)


@_rule
def frequent_checkpoints(step: UsualStep) -> Costs:
    if step.recurs(parts := step.in_activity("checkpoint")):
        # Saving pushes a model out of the CPU's caches, so the next step is slower too. That is
        # nothing beside a save that takes as long as many steps.
        sites = step.window.sites
        stalled = sum(step.window.stall_sites.get(p.site, 0) for p in parts if p.site)
        brief = max(0.0, total(parts) - stalled / sum(sites.values()))
        yield _less_often("checkpoint", parts, step.cold_caches_after(brief, 1 - total(parts)))


@_rule
def frequent_logging(step: UsualStep) -> Costs:
    # Lightning keeps its own account of metrics at each step, however rarely they are written.
    parts = {
        part: share
        for part, share in step.in_activity("logging").items()
        if part.kind in ("log_call", "logger_thread")
        or (part.site and (part.site.for_log or step.framework == "transformers"))
    }
    yield _less_often("logging", parts)


@_rule
def progress_bar(step: UsualStep) -> Costs:
    yield _less_often("progress_bar", step.in_mechanism("progress_bar"))


def _less_often(kind: str, parts: Shares, after: float = 0) -> AvoidableCost:
    """Find how many times less often the work must come to take next to no time.

    `after` is what it adds to the steps that follow it.
    """
    share, factors = total(parts) + after, policy.RARER_FACTORS
    enough = (each for each in factors if share / each <= policy.SLIGHT_SHARE * (1 - share))
    factor = next(enough, factors[-1])
    return _cost(kind, parts, 1 - share + share / factor, factor=factor)


@_rule
def anomaly_detection(step: UsualStep) -> Costs:
    # Stacks show the traceback that it takes at each operation, but not its search for NaNs.
    if not (traces := step.in_mechanism("anomaly_trace")):
        return
    counted = policy.SEARCHED_GRADIENT_SECONDS * step.use.searched_gradients
    cores = max(1, min(step.torch_threads, step.job_cpu))
    counted += policy.SEARCHED_VALUE_SECONDS * step.use.searched_values / cores
    backward = total(step.in_activity("backward"))
    searches = counted or policy.NAN_SEARCH_FACTOR * total(traces)
    searches = min(searches, policy.NAN_SEARCH_SHARE * backward)
    share = min(policy.TRACE_FACTOR * total(traces) + searches, policy.MAX_ESTIMATED_SHARE)
    # A cost that is counted does not depend on enough samples having landed on the tracebacks.
    yield AvoidableCost("anomaly", share, 1 / (1 - share), {} if counted else traces)


@_rule
def profiler_left_on(step: UsualStep) -> Costs:
    if name := step.use.profiler:
        options = step.use.profiler_options
        each = sum(policy.PROFILED_EVENT_SECONDS.get(part, 0) for part in (name, *options))
        share = min(each * step.use.profiled_events, policy.MAX_ESTIMATED_SHARE)
        yield AvoidableCost("profiler", share, 1 / (1 - share), figures={"profiler": name})


@_rule
def recompiling(step: UsualStep) -> Costs:
    if step.recurs(parts := step.in_mechanism("compiling")):
        yield _cost("recompiling", parts, 1 - total(parts))


def _cost(kind: str, parts: Shares, left: float, **figures: Any) -> AvoidableCost:
    """The cost of these parts, where the cure leaves this much of a step's time."""
    return AvoidableCost(kind, total(parts), 1 / max(left, policy.MIN_OWN_SHARE), parts, figures)
