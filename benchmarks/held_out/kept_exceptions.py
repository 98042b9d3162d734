"""Skipped batches are remembered by their exceptions, whose tracebacks hold the batches."""

import collections

import numpy as np
from common import FIXED, on_gpu, steps
from sacred import Experiment
from sacred.observers import FileStorageObserver

experiment = Experiment("segmentation", save_git_info=False)
experiment.observers.append(FileStorageObserver("runs"))


def fit_batch():
    batch = np.full(100_000, np.random.rand())
    on_gpu()
    if batch[0] < 0.2:
        raise FloatingPointError("the loss is not finite")
    return batch.mean()


@experiment.main
def train(_run):
    skipped = collections.deque(maxlen=3) if FIXED else []
    for step in steps():
        try:
            _run.log_scalar("loss", fit_batch(), step)
        except FloatingPointError as error:
            skipped.append(error)


experiment.run()
