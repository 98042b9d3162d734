"""Throughput is low but steady: one rollout worker, whatever the number of cores.

sacred-guard run --out out examples/one_worker.py
sacred-guard check out
"""

import argparse
import time

import numpy as np
from tqdm import trange


class MazeEnv:
    def step(self, action):
        time.sleep(0.002)  # A simulator in another process.
        return np.random.rand(64), float(action)


def collect_rollout(env):
    return np.array([env.step(0)[0] for _ in range(8)])


def learn(weights, observations):
    for _ in range(50):
        weights = weights + 0.001 * np.tanh(observations - weights).mean(axis=0)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    env, weights = MazeEnv(), np.zeros(64)
    for _ in trange(int(50 * parser.parse_args().seconds)):
        weights = learn(weights, collect_rollout(env))
