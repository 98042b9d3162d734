"""Runs one case: python -m cases NAME STRENGTH LOGGER SECONDS"""

import sys
import time
from pathlib import Path

from .job import CASES, Job


def loop(job, function, log):
    job.began, step = time.monotonic(), 0
    for steps in function(job):
        step += steps or 1
        log(step)
        if job.progress >= 1:
            break
    if job.work_seconds:
        Path("cost").write_text(str((time.monotonic() - job.began) / job.work_seconds - 1))


def main(name, strength, logger, seconds):
    function, job = CASES[name].loop, Job(float(strength), float(seconds))
    if logger == "sacred":
        from sacred import Experiment
        from sacred.observers import FileStorageObserver

        experiment = Experiment(name, save_git_info=False)
        experiment.observers.append(FileStorageObserver("runs"))

        @experiment.main
        def train(_run):
            job.run = _run
            loop(job, function, lambda step: _run.log_scalar("loss", 0.5, step))

        beat = 0.25 if CASES[name].logger else 2
        experiment.run(options={"--beat-interval": beat, "--capture": "sys"})
    elif logger == "tensorboardX":
        from tensorboardX import SummaryWriter

        job.writer = SummaryWriter("runs")
        loop(job, function, lambda step: job.writer.add_scalar("loss", 0.5, step))
    else:
        import sacred_guard

        loop(job, function, lambda step: sacred_guard.update())


if __name__ == "__main__":
    main(*sys.argv[1:])
