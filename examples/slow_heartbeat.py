"""A Sacred run that slows down although its work never changes.

Each heartbeat rewrites all of metrics.json. The short interval brings hours down to seconds.

    sacred-guard run --watch-only --out before examples/slow_heartbeat.py
    sacred-guard run --out after examples/slow_heartbeat.py
    sacred-guard compare before after
"""

import sys
import time

import numpy as np
from sacred import Experiment
from sacred.observers import FileStorageObserver

experiment = Experiment("bandits", save_git_info=False)
experiment.observers.append(FileStorageObserver("runs"))
experiment.add_config(seconds=12, agents=80)


def learn(estimates, rng):
    for _ in range(1_000):
        estimates += 0.01 * (rng.normal(size=len(estimates)) - estimates)


@experiment.main
def train(_run, _rnd, seconds, agents):
    estimates, step, end = np.zeros(agents), 0, time.monotonic() + seconds
    while time.monotonic() < end:
        learn(estimates, _rnd)
        for agent, estimate in enumerate(estimates.tolist()):
            _run.log_scalar(f"agent{agent}/estimate", estimate, step)
        step += 1
    return f"{step} updates"


if __name__ == "__main__":
    experiment.run_commandline([*sys.argv, "--beat-interval=0.3"])
