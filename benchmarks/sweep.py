"""Checks a sweep of 100 Sacred runs of a day each, and writes its page. The target is 10 s.

A quarter of the runs slow down, and one setting says which.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RUNS, METRICS, POINTS = 100, 5, 4_000
START = np.datetime64("2025-01-01T00:00:00", "us")


def write_run(folder, seed):
    noise, slows = np.random.default_rng(seed), seed % 4 == 0
    config = {"seed": seed, "replay": "ranked" if slows else "uniform", "lr": 10 ** -(2 + seed % 3)}
    gaps = 86_400 / POINTS * noise.lognormal(0, 0.1, POINTS) * np.linspace(1, 1 + slows, POINTS)
    series = {
        "steps": list(range(0, 100 * POINTS, 100)),
        "timestamps": (START + (1e6 * gaps.cumsum()).astype(int)).astype(str).tolist(),
        "values": noise.random(POINTS).tolist(),
    }
    files = {
        "config.json": config,
        "run.json": {"status": "COMPLETED", "host": {"hostname": f"node{seed % 5}"}},
        "metrics.json": {f"metric{number}": series for number in range(METRICS)},
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2))


def measure(folder):
    sweep, page = folder / "sweep", folder / "sweep.html"
    for seed in range(RUNS):
        write_run(sweep / str(seed + 1), seed)
    began = time.perf_counter()
    for path in sweep.glob("*/metrics.json"):
        json.loads(path.read_bytes())
    loading, began = time.perf_counter() - began, time.perf_counter()
    command = [sys.executable, "-m", "sacred_guard", "check", sweep, "--html", page]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    checking = time.perf_counter() - began
    print(*done.stdout.splitlines()[:2], sep="\n")
    print(f"check --html: {checking:.1f} s, {checking / loading:.1f} times as long as json.loads")
    print(f"page: {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the runs and the page")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args().keep or Path(scratch))
