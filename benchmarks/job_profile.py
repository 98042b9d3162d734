"""Where the guard's CPU time goes in the jobs of `whole_jobs.py`, each held to one core.

Usage: job_profile.py [JOB...] [--scale X]
"""

import argparse
import functools
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import whole_jobs
from harness import GUARDED, measure


class Timers(threading.local):
    """Adds up each part's CPU time, without that of the timed parts which it calls."""

    seconds, calls, inner = Counter(), Counter(), 0.0

    def timed(self, part, function):
        @functools.wraps(function)
        def call(*args, **kwargs):
            before, began = self.inner, time.thread_time()
            try:
                return function(*args, **kwargs)
            finally:
                whole = time.thread_time() - began
                self.seconds[part] += whole - (self.inner - before)
                self.calls[part] += 1
                self.inner = before + whole

        return call


def profile(job, scale):
    from torch.optim.optimizer import _global_optimizer_post_hooks as hooks

    from sacred_guard.monitor import session
    from sacred_guard.monitor.heap.watch import GrowthWatch
    from sacred_guard.monitor.thread import Monitor
    from sacred_guard.monitor.updates.cutter import WindowCutter
    from sacred_guard.runtime.budget import CpuBudget

    timers, charge = Timers(), CpuBudget.charge
    for part, owner, method in (
        ("stack samples", Monitor, "sleep_and_sample"),
        ("rounds", Monitor, "_round"),
        ("snapshots", Monitor, "_take_snapshot"),
        ("searches", GrowthWatch, "_look"),
        ("cutting windows", WindowCutter, "_attend"),
    ):
        setattr(owner, method, timers.timed(part, getattr(owner, method)))
    hooks.update({key: timers.timed("counting updates", hook) for key, hook in hooks.items()})

    def note_charge(budget, spender, seconds):
        if spender != "trainer":
            timers.seconds[spender] += seconds
            timers.calls[spender] += 1
        charge(budget, spender, seconds)

    CpuBudget.charge = note_charge
    assert not session.fed, "the monitor began before its parts were timed"
    seconds = getattr(whole_jobs, job)(scale)["seconds"]
    return seconds, [(part, cpu, timers.calls[part]) for part, cpu in timers.seconds.most_common()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=["stable_baselines3", "lightning"])
    parser.add_argument("--scale", type=float, default=1, help="1 is about half a minute a run")
    options = parser.parse_args()

    def on_one_core(job, core):
        os.sched_setaffinity(0, {core})  # Of this thread, which the job inherits.
        return job, *measure(profile, job, options.scale, under=GUARDED)

    with ThreadPoolExecutor() as pool:
        for job, seconds, parts in pool.map(on_one_core, options.jobs, os.sched_getaffinity(0)):
            print(f"{job}: {sum(part[1] for part in parts) / seconds:.2%} of {seconds:.0f} s")
            for part, cpu, calls in parts:
                print(f"  {part:18}{cpu / seconds:7.2%}{cpu:7.2f} s{calls:8} times")


if __name__ == "__main__":
    main()
