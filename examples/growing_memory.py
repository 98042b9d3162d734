"""Memory climbs, because a tracker keeps every episode in order to average the last hundred.

    sacred-guard run --out out examples/growing_memory.py
    sacred-guard check out

With --fixed, it keeps only those hundred.
"""

import argparse
import collections
import time

import numpy as np

import sacred_guard


class Tracker:
    def __init__(self, bounded):
        self.episodes = collections.deque(maxlen=100) if bounded else []

    def add(self, observations):
        self.episodes.append(observations)


def train(tracker, seconds):
    for _ in sacred_guard.track(range(int(100 * seconds))):
        time.sleep(0.01)  # The environment.
        tracker.add(np.random.rand(200, 64))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--fixed", action="store_true")
    options = parser.parse_args()
    train(Tracker(options.fixed), options.seconds)
