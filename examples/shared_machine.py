"""A second training lands on the same core part-way through, and both slow down (Linux).

    sacred-guard run --out out examples/shared_machine.py
    sacred-guard check out

With --fixed, there is no second training.
"""

import argparse
import os
import subprocess
import sys
import time

import numpy as np

import sacred_guard


def train(seconds):
    weights, end = np.random.rand(50_000), time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(20):
            weights = np.cos(weights)
        sacred_guard.update()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--fixed", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    train(0.4 * options.seconds)
    if not options.fixed:
        second = [sys.executable, __file__, "--fixed", f"--seconds={0.6 * options.seconds}"]
        # The shell ends at once, so the second training is no child, and no worker, of this job.
        detached = ["sh", "-c", '"$@" &', "sh", *second]
        subprocess.run(detached, env=os.environ | {"SACRED_GUARD": "off"}, check=True)
    train(0.6 * options.seconds)
