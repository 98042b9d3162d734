"""Counts false alarms and found faults on simulated runs.

Exits 0 if at most 1 healthy run in 1,000 is flagged, and a 10% drift over a day is found in 95%.
Set OPENBLAS_NUM_THREADS=1, since the runs are judged in a process for each core.
"""

import argparse
import dataclasses
import functools
import secrets
import sys
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from sacred_guard.api.judging import judge

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import memory_runs, simulator
from support.replay import warnings_during
from support.simulator import Plan, healthy_plan, simulate

FAULTS = {
    "drift of 10%": {"fault": simulator.drift(0.1)},
    "drift of 10%, on a machine that wanders": {"fault": simulator.drift(0.1), "wander": 0.15},
    "drift of 30%, on a machine that wanders": {"fault": simulator.drift(0.3), "wander": 0.15},
    "step of 30%": {"fault": simulator.step(0.3)},
    "spell at twice the time": {"fault": simulator.spell(1)},
    "late drift of 50%": {"fault": simulator.late_drift(0.5)},
    "stalls that grow by 30% of the run": {
        "evaluate_every": 100,
        "evaluation_updates": 10,
        "stall_growth": 3,
    },
}


def with_memory(timeline, memory):
    recorded = memory.timeline()
    return dataclasses.replace(timeline, snapshots=recorded.snapshots, sources=recorded.sources)


def verdict_of_healthy(seed):
    """Half of the runs are guarded, and those are judged on memory as well as on time."""
    plan = healthy_plan(seed)
    timeline = simulate(plan).timeline
    if plan.guarded:
        timeline = with_memory(timeline, memory_runs.healthy(seed, timeline.windows[-1].end))
    run = judge("simulated", [timeline])
    if run.findings:
        print(f"flagged, seed {seed}: {run.summary}")
    return "flagged" if run.findings else run.verdict


def is_warned_of(seed):
    """A first sorted epoch, or a buffer that still fills, shows what it is only when it ends.

    So these runs have neither, and any warning is due to noise or to the repeated looks.
    """
    timeline = simulate(healthy_plan(seed).but(guarded=True, sorted_epochs=0)).timeline
    memory = memory_runs.Run(timeline.windows[-1].end, seed).noisy()
    warnings = warnings_during(with_memory(timeline, memory))
    for at, finding in warnings:
        print(f"warned at second {at:.0f}, seed {seed}: {finding.summary}")
    return bool(warnings)


def day_with(fault, seed):
    random = np.random.default_rng([seed, 2])
    usual = {
        "correlated": random.uniform(0.01, 0.06),
        "scatter": random.uniform(0, 0.2),
        "evaluate_every": int(random.integers(20, 200)),
        "evaluation_updates": 2,
    }
    return Plan(seed=seed, **usual | fault)


def is_found(fault_name, seed):
    plan = day_with(FAULTS[fault_name], seed)
    return bool(judge("simulated", [simulate(plan).timeline]).findings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=2_000)
    parser.add_argument("--sick", type=int, default=1_000, help="runs for each fault")
    parser.add_argument("--live", type=int, default=0, help="healthy runs to judge as they go")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)

    with Pool() as pool:

        def results(function, count):
            return pool.map(function, range(options.seed, options.seed + count), chunksize=10)

        verdicts = Counter(results(verdict_of_healthy, options.healthy))
        print(f"{options.healthy} healthy runs: {dict(verdicts)}")
        found = {}
        for name in FAULTS:
            found[name] = sum(results(functools.partial(is_found, name), options.sick))
            print(f"a day with a {name}: found in {found[name]} of {options.sick}")
        if options.live:
            print(f"warned of: {sum(results(is_warned_of, options.live))} of {options.live}")
    is_quiet = verdicts["flagged"] <= options.healthy / 1_000
    return 0 if is_quiet and found["drift of 10%"] >= 0.95 * options.sick else 1


if __name__ == "__main__":
    sys.exit(main())
