"""Novelty search measures each new behaviour against every one before it."""

import numpy as np
from common import FIXED, on_gpu, steps
from tensorboardX import SummaryWriter


class Archive:
    def __init__(self):
        self.behaviours = np.zeros((1, 8), np.float32)

    def add(self, behaviours):
        self.behaviours = np.vstack([self.behaviours, behaviours])[-200 if FIXED else 0 :]

    def novelty(self, behaviours):
        distances = np.linalg.norm(behaviours[:, None] - self.behaviours, axis=2)
        return np.sort(distances)[:, :15].mean()


archive, writer = Archive(), SummaryWriter("runs")
for generation in steps():
    on_gpu()
    population = np.random.rand(32, 8).astype(np.float32)
    writer.add_scalar("novelty", archive.novelty(population), generation)
    archive.add(population[:20])
writer.close()
