"""The job hangs: a worker of its pool is killed in the middle of a task, so `map` never returns.

sacred-guard run --out out examples/dead_worker.py  # Press Ctrl-C after the warning.
sacred-guard check out
"""

import argparse
import multiprocessing
import os
import signal
import time

from tqdm import trange


def play(seed):
    time.sleep(0.04)
    if seed == 201:  # As the kernel does when memory runs out.
        os.kill(os.getpid(), signal.SIGKILL)
    return float(seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    with multiprocessing.Pool(2) as pool:
        for step in trange(int(25 * parser.parse_args().seconds)):
            returns = pool.map(play, [2 * step, 2 * step + 1])
