"""How often `compare` calls identical runs slower or faster, and finds a change that is real.

    python benchmarks/comparing.py FOLDER --record python torch    Add a round of runs, and score
    python benchmarks/comparing.py FOLDER                          Score the runs that are there

A round has three identical runs of a program, and one that does more work in each step. Record
several rounds at different times, so that the machine's speed differs as it does between real runs.
"""

import argparse
import collections
import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from harness import GUARDED

from sacred_guard import check, compare

LOOP = """
import sys, time
import sacred_guard
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    for _ in range(int(sys.argv[1])):
        work()
    sacred_guard.update()
"""
PROGRAMS = {
    "python": """
import random
words = [str(random.random()) for _ in range(2_000)]
def work():
    counts = {}
    for word in words:
        counts[word[:5]] = counts.get(word[:5], 0) + 1
    return sorted(counts)
""",
    "torch": """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.Linear(256, 10))
inputs, labels = torch.randn(64, 128), torch.randint(10, (64,))
def work():
    model.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
""",
}
USUAL_WORK, MORE_WORK = 20, 23


def record_round(folder, program, seconds):
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / f"train_{program}.py"
    script.write_text(PROGRAMS[program] + LOOP)
    for work in USUAL_WORK, USUAL_WORK, MORE_WORK, USUAL_WORK:
        out = tempfile.mkdtemp(prefix=f"{program}-{work}-", dir=folder)
        command = [*GUARDED, "--quiet", "--out", out, script, str(work), str(seconds)]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)


def score(folder, program):
    usual, more = (
        [check(path).runs[0] for path in sorted(folder.glob(f"{program}-{work}-*"))]
        for work in (USUAL_WORK, MORE_WORK)
    )
    for title, pairs in {
        "identical": itertools.permutations(usual, 2),
        f"{MORE_WORK / USUAL_WORK - 1:.0%} more work": itertools.product(usual, more),
    }.items():
        outcomes = collections.Counter(compare(*pair).outcome for pair in pairs)
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{program}, {title}: of {sum(outcomes.values())} pairs, {counts or 'none'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", nargs="+", choices=PROGRAMS, default=[])
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    for program in arguments.record:
        record_round(arguments.folder, program, arguments.seconds)
    for program in PROGRAMS:
        score(arguments.folder, program)
