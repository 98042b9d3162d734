"""A rollout with no logger, whose frames get slower: every image stays on the axes.

    sacred-guard run --update uncleared_axes:Viewer.draw --out out examples/uncleared_axes.py
    sacred-guard check out

With --fixed, the axes are cleared before each frame.
"""

import argparse
import time

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure


class Viewer:
    def __init__(self, clears):
        self.canvas = FigureCanvasAgg(Figure(figsize=(1, 1)))
        self.axes = self.canvas.figure.add_subplot()
        self.clears = clears

    def draw(self, board):
        if self.clears:
            self.axes.clear()
        self.axes.imshow(board)
        self.canvas.draw()


def play(viewer, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        viewer.draw(np.random.rand(8, 8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--fixed", action="store_true")
    options = parser.parse_args()
    play(Viewer(options.fixed), options.seconds)
