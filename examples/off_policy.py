"""A healthy run that looks sick: memory climbs, and updates become slower when learning starts.

sacred-guard run --out out examples/off_policy.py
sacred-guard check out
"""

import argparse
import collections
import time

import numpy as np

import sacred_guard


def act():
    time.sleep(0.005)
    return np.random.rand(84, 84)


def learn(replay):
    time.sleep(0.015)  # A GPU at work.
    return replay[np.random.randint(len(replay))].mean()


def train(seconds):
    replay, began = collections.deque(maxlen=50_000), time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        replay.append(act())
        if elapsed > 0.35 * seconds:
            learn(replay)
        sacred_guard.update()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    train(parser.parse_args().seconds)
