"""Counts false alarms and found faults on simulated runs.

Exits 0 if at most 1 healthy run in 1,000 is flagged, and a 10% drift over a day is found in 95%.
"""

import argparse
import secrets
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from sacred_guard.judging import judge

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import simulator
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


def judged(plan):
    return judge("simulated", [simulate(plan).timeline])


def day_with(fault, seed):
    random = np.random.default_rng([seed, 2])
    usual = {
        "correlated": random.uniform(0.01, 0.06),
        "scatter": random.uniform(0, 0.2),
        "evaluate_every": int(random.integers(20, 200)),
        "evaluation_updates": 2,
    }
    return Plan(seed=seed, **usual | fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=2_000)
    parser.add_argument("--sick", type=int, default=200, help="runs for each fault")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    options = parser.parse_args()
    print(f"seed {options.seed}")

    verdicts = Counter()
    for seed in range(options.seed, options.seed + options.healthy):
        run = judged(healthy_plan(seed))
        verdicts["flagged" if run.findings else run.verdict] += 1
        if run.findings:
            print(f"flagged, seed {seed}: {run.summary}")
    print(f"{options.healthy} healthy runs: {dict(verdicts)}")

    found = {}
    for name, fault in FAULTS.items():
        seeds = range(options.seed, options.seed + options.sick)
        found[name] = sum(bool(judged(day_with(fault, seed)).findings) for seed in seeds)
        print(f"a day with a {name}: found in {found[name]} of {options.sick}")
    is_quiet = verdicts["flagged"] <= options.healthy / 1_000
    return 0 if is_quiet and found["drift of 10%"] >= 0.95 * options.sick else 1


if __name__ == "__main__":
    sys.exit(main())
