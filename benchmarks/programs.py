"""Whole programs with a known answer, for verdicts.py. `--fixed` makes each its healthy twin."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import sacred_guard

ROOT = Path(__file__).resolve().parents[1]


class Program(NamedTuple):
    path: str
    verdict: str
    culprit: str = ""  # A pattern, sought in the first finding's culprit and line.
    options: tuple = ()  # Of `sacred-guard run`.
    length: tuple = ("--seconds={seconds}",)
    fixed: bool = False
    bursts: bool = False

    @property
    def name(self):
        return Path(self.path).stem

    @property
    def label(self):
        return self.name + "-fixed" * self.fixed

    def arguments(self, seconds):
        length = [word.format(seconds=seconds) for word in self.length]
        if self.fixed and "--watch-only" in self.options:  # The guard itself is the fix.
            return [ROOT / self.path, *length]
        return [*self.options, ROOT / self.path, *length, *["--fixed"] * self.fixed]


TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2")
EXAMPLES = [
    Program("examples/growing_memory.py", "other", r"Tracker\.episodes"),
    Program("examples/off_policy.py", "healthy"),
    Program("examples/one_worker.py", "healthy"),
    Program("examples/rank_zero_logs.py", "logging", "add_image", TORCHRUN, length=()),
    Program("examples/shared_machine.py", "other", "another process"),
    Program(
        "examples/slow_heartbeat.py",
        "logging",
        r"metrics\.json",
        ("--watch-only",),
        length=("with", "seconds={seconds:.0f}"),
    ),
    Program("examples/slow_loader.py", "healthy"),
    Program(
        "examples/uncleared_axes.py", "other", "draw", ("--update", "uncleared_axes:Viewer.draw")
    ),
]

#: The diagnosis was not developed on these. Once it is changed to suit one, that one is spent.
HELD_OUT = [
    Program(f"benchmarks/held_out/{name}.py", verdict, culprit)
    for name, verdict, culprit in (
        ("novelty_archive", "other", r"\bnovelty\b|behaviours"),
        ("unindexed_table", "other", "visits"),
        ("reread_scores", "other", "best_so_far"),
        ("expired_cache", "other", "infer|targets"),
        ("swelling_checkpoints", "other", "save|trajectories"),
        ("cluttered_workers", "other", "clearance|debris"),
        ("repeated_handlers", "logging", r"info|\.handlers"),
        ("lifetime_histogram", "logging", "add_histogram"),
        ("cached_augmentations", "other", "augmented"),
        ("kept_exceptions", "other", "skipped"),
        ("kept_futures", "other", "requests"),
        ("late_probe", "other", "activations"),
    )
]

#: These need a CUDA device that nothing else uses, and JAX.
ON_GPU = [
    Program(f"benchmarks/on_gpu/{name}.py", verdict, culprit)
    for name, verdict, culprit in (
        ("logs_tensors", "healthy", ""),
        ("waits_when_logging", "healthy", ""),
        ("lightning_fit", "healthy", ""),
        ("jax_logs_arrays", "healthy", ""),
        ("jax_logs_floats", "healthy", ""),
        ("console_logs", "healthy", ""),
        ("weight_histograms", "logging", "add_histogram"),
        ("kept_outputs", "other", "outputs"),
        ("summed_graphs", "other", "total_penalty"),
        ("lengthening_work", "other", "wait for the device"),
        ("shared_card", "other", "GPU contention"),
    )
]


def with_twins(programs):
    sick = [program for program in programs if program.verdict != "healthy"]
    return programs + [program._replace(verdict="healthy", fixed=True) for program in sick]


def score(programs, folder):
    faults, twins = [], []
    for program in programs:
        run = sacred_guard.check(folder / program.label / "out").runs[0]
        blamed = "".join(f"{each.culprit} {each.location or ''}" for each in run.findings[:1])
        right = run.verdict == program.verdict
        named = right and bool(re.search(program.culprit if run.findings else "", blamed))
        if program.verdict == "healthy":
            twins.append(right)
        else:
            faults.append((bool(run.findings), right, named))
        print(f"{'right' if named else 'WRONG'}  {program.label:28} {run.verdict:12} {blamed:.110}")
        for problem in run.problems:
            print(f"       {problem}")
    found, right, named = (sum(fault[column] for fault in faults) for column in range(3))
    print(f"Of {len(faults)} faults: {found} found, {right} with the right verdict, {named} named.")
    print(f"Of {len(twins)} healthy programs: {sum(twins)} called healthy.")
