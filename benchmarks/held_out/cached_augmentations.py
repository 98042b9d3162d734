"""A pool's workers cache each augmented image under a key that never comes again."""

import multiprocessing

import numpy as np
from common import FIXED, on_gpu, steps

import sacred_guard

augmented = {}


def load(key):
    if key not in augmented:
        augmented[key] = np.random.bytes(60_000)
    return augmented[key][:64]


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        for step in sacred_guard.track(steps()):
            epoch, index = divmod(step, 10)
            pool.map(load, [(index, view, 0 if FIXED else epoch) for view in range(4)])
            on_gpu()
