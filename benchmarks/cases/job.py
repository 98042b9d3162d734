"""What every case is made of: fixed work, and a measure of its fault."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

UPDATE_SECONDS = 0.01
CASES = {}


class Case(NamedTuple):
    loop: Callable
    verdict: str | None  # None where there is no fault to plant.
    culprit: str  # A pattern.
    logger: str | None  # The one that it needs, if any.
    leak: bool


def case(verdict=None, culprit="", logger=None, leak=False):
    """A case is a generator function, and each `yield` ends an update."""

    def register(function):
        CASES[function.__name__] = Case(function, verdict, culprit, logger, leak)
        return function

    return register


class Job:
    def __init__(self, strength, seconds):
        self.strength, self.seconds = strength, seconds
        self.run = self.writer = None
        self.weights = np.random.rand(20_000)
        began = time.thread_time()
        for _ in range(300):
            self.weights = np.tanh(self.weights) + 0.1
        self.repeats = UPDATE_SECONDS * 300 / (time.thread_time() - began)
        self.updates = int(seconds / UPDATE_SECONDS / (1 + min(strength, 1)))
        self.began = time.monotonic()
        self.work_seconds = 0.0

    @property
    def progress(self):
        return (time.monotonic() - self.began) / self.seconds

    @property
    def extra_seconds(self):
        """What an update's fault should cost by now: nothing at first, twice the mean at last."""
        return 2 * self.strength * UPDATE_SECONDS * self.progress

    @property
    def leak_bytes(self):
        return int((self.strength or 1) * 1e6 * UPDATE_SECONDS)

    def train(self, share=1.0):
        began = time.thread_time()
        for _ in range(max(1, round(self.repeats * share))):
            self.weights = np.tanh(self.weights) + 0.1
        self.work_seconds += time.thread_time() - began

    def items_for(self, seconds_an_item):
        """Items to add at each update, so that going over all of them costs what it should."""
        mean = (self.strength or 0.5) * UPDATE_SECONDS
        return max(1, round(2 * mean / seconds_an_item / self.updates))


def cost_of(function, items):
    began = time.thread_time()
    function(items)
    return (time.thread_time() - began) / len(items)
