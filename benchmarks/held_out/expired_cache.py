"""Cached targets expire part-way through the run, and their time of expiry is never renewed."""

import time

import numpy as np
from common import FIXED, SECONDS, on_gpu, steps

import sacred_guard


class Teacher:
    def __init__(self):
        self.cached, self.expires = {}, time.monotonic() + 0.45 * SECONDS

    def targets(self, shard):
        if time.monotonic() > self.expires:
            self.cached.clear()
            if FIXED:
                self.expires += 0.45 * SECONDS
        if shard not in self.cached:
            self.cached[shard] = self.infer()
        return self.cached[shard]

    def infer(self):
        time.sleep(0.015)  # The teacher's own GPU.
        return np.random.rand(256)


teacher = Teacher()
for step in steps():
    teacher.targets(step % 4)
    on_gpu()
    sacred_guard.update()
