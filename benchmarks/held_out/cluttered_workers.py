"""Environments in two worker processes never remove the debris of earlier episodes."""

import math
import multiprocessing
import random

from common import FIXED, on_gpu, steps
from tensorboardX import SummaryWriter


class Arena:
    def __init__(self):
        self.debris = []

    def reset(self):
        if FIXED:
            self.debris.clear()
        self.debris += [(random.random(), random.random()) for _ in range(600)]

    def clearance(self):
        robot = random.random(), random.random()
        return min(math.dist(robot, piece) for piece in self.debris)


def serve(pipe):
    arena = Arena()
    for command in iter(pipe.recv, "close"):
        if command == "reset":
            arena.reset()
        pipe.send(arena.clearance())


if __name__ == "__main__":
    pipes = [multiprocessing.Pipe() for _ in range(2)]
    for _, theirs in pipes:
        multiprocessing.Process(target=serve, args=(theirs,)).start()
    writer = SummaryWriter("runs")
    for step in steps():
        for ours, _ in pipes:
            ours.send("step" if step % 5 else "reset")
        writer.add_scalar("reward", sum(ours.recv() for ours, _ in pipes), step)
        on_gpu()
    for ours, _ in pipes:
        ours.send("close")
    writer.close()
