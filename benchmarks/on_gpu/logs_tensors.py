"""Hands each loss to Sacred as a tensor, so the loop waits only when the GPU's queue is full."""

from common import Learner
from held_out.common import steps
from sacred import Experiment
from sacred.observers import FileStorageObserver

experiment = Experiment("logs_tensors", save_git_info=False)
experiment.observers.append(FileStorageObserver("runs"))


@experiment.main
def train(_run):
    learner = Learner()
    for step in steps():
        _run.log_scalar("loss", learner.step(), step)


experiment.run()
