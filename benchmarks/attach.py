"""How much `attach` slows a job that keeps one core busy. Usage: attach.py [ATTACHES]

A machine's speed drifts by more than the effect sought. So a default `attach` is stopped and
continued twenty times a second, from its start to its report, and the job's pace in each running
slice is set against the stopped slices on either side. `attach` and py-spy work by the clock, so
they do the work of the whole watch in the running slices, and the time that the job loses there is
what it would lose over that watch.
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

JOB = """
import array, signal, sys, time, torch
from tensorboardX import SummaryWriter
torch.set_num_threads(1)
net = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1))
optimizer, writer = torch.optim.Adam(net.parameters()), SummaryWriter("events")
ends, stops = array.array("d"), []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
print(flush=True)
while not stops:
    optimizer.zero_grad()
    net(torch.randn(256, 64)).square().mean().backward()
    optimizer.step()
    ends.append(time.monotonic())
    if len(ends) % 20 == 0:
        writer.add_scalar("loss", 1.0, len(ends))
sys.stdout.buffer.write(ends)
"""
SLICE_SECONDS, WATCH_SECONDS = 0.025, 30


def slice_edges(job):
    """The moments at which one `attach` was stopped and continued, in turn."""
    command, edges = [sys.executable, "-m", "sacred_guard", "attach", str(job.pid)], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as attach:
        while attach.poll() is None:
            for each in signal.SIGSTOP, signal.SIGCONT:
                edges.append(time.monotonic())
                os.killpg(attach.pid, each)
                time.sleep(SLICE_SECONDS)
        assert b"train.py:" in attach.stdout.read(), "no stacks were read"
    return np.array(edges)


def seconds_lost(ends, edges):
    """In each running slice."""
    rates = np.diff(np.interp(edges, ends, np.arange(len(ends)))) / np.diff(edges)
    alone = (rates[:-1:2] + rates[2::2]) / 2
    return (alone - rates[1::2]) / alone.mean() * np.diff(edges)[1::2]


def main(attaches=6):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(JOB)
        job = subprocess.Popen([sys.executable, "train.py"], cwd=folder, stdout=subprocess.PIPE)
        try:
            job.stdout.readline()
            time.sleep(2)
            watches = [slice_edges(job) for _ in range(attaches)]
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / attaches
        finally:
            job.terminate()
            ends = np.frombuffer(job.communicate()[0])
    shares = np.array([seconds_lost(ends, edges).sum() / WATCH_SECONDS for edges in watches])
    margin = 2 * shares.std(ddof=1) / attaches**0.5
    print(f"slowed by {shares.mean():.2%} ± {margin:.2%}, in {attaches} watches")
    print(f"attach and py-spy used {cpu:.2f} s of CPU for each")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
