"""How much `attach` slows a job that keeps one core busy. Usage: attach.py [SECONDS]

A machine's speed drifts by more than the effect sought. So `attach` is stopped and continued
several times a second, from its start to its report, and the job's pace in each running slice is
set against the stopped slice before it. That overstates the cost, because py-spy makes up for the
samples that it missed.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = """
import signal, time, torch
from tensorboardX import SummaryWriter
torch.set_num_threads(1)
net = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1))
optimizer, writer, step = torch.optim.Adam(net.parameters()), SummaryWriter("events"), 0
signal.signal(signal.SIGUSR1, lambda *_: print(step, time.monotonic(), flush=True))
print(flush=True)
while True:
    optimizer.zero_grad()
    net(torch.randn(256, 64)).square().mean().backward()
    optimizer.step()
    if (step := step + 1) % 20 == 0:
        writer.add_scalar("loss", 1.0, step)
"""
SLICE_SECONDS = 0.2


def position(job):
    job.send_signal(signal.SIGUSR1)
    return map(float, job.stdout.readline().split())


def steps_a_second(job, attach, signal_number):
    os.killpg(attach.pid, signal_number)
    first_step, began = position(job)
    time.sleep(SLICE_SECONDS)
    last_step, ended = position(job)
    return (last_step - first_step) / (ended - began)


def pairs_of_rates(job, seconds):
    """The job's rate with `attach` stopped, and with it running."""
    command = [sys.executable, "-m", "sacred_guard", "attach", str(job.pid), f"--seconds={seconds}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as attach:
        while attach.poll() is None:
            yield [steps_a_second(job, attach, each) for each in (signal.SIGSTOP, signal.SIGCONT)]
        assert b"train.py:" in attach.stdout.read(), "no stacks were read"


def main(seconds=60):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(JOB)
        job = subprocess.Popen([sys.executable, "train.py"], cwd=folder, stdout=subprocess.PIPE)
        try:
            job.stdout.readline()
            time.sleep(2)
            pairs = list(pairs_of_rates(job, seconds))
        finally:
            job.kill()
            job.wait()
    rate = statistics.mean(attached for _, attached in pairs)
    losses = [(alone - attached) / rate for alone, attached in pairs]
    margin = 2 * statistics.stdev(losses) / len(losses) ** 0.5
    print(f"slowed by {statistics.mean(losses):.2%} ± {margin:.2%}, in {len(pairs)} pairs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
