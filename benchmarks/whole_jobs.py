"""Wall time of whole training jobs, guarded against unguarded, and whether their results agree.

Usage: whole_jobs.py [JOB...] [--pairs N] [--scale X]
"""

import argparse
import hashlib
import math
import statistics
import sys
import time
from pathlib import Path

from harness import side_by_side


def stable_baselines3(scale):
    """PPO on four environment workers, logging to TensorBoard."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    environments = make_vec_env("CartPole-v1", n_envs=4, seed=0, vec_env_cls=SubprocVecEnv)
    model = PPO("MlpPolicy", environments, n_steps=256, seed=0, tensorboard_log="logs")
    began = time.perf_counter()
    model.learn(int(50_000 * scale))
    seconds = time.perf_counter() - began
    environments.close()
    return {"seconds": seconds, "guard_cpu": guard_cpu(), "result": fingerprint(model.policy)}


def lightning(scale):
    """A small network on random data, logging to TensorBoard at every tenth step."""
    import lightning.pytorch as pl
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 1))

        def training_step(self, batch, _):
            loss = nn.functional.mse_loss(self.net(batch[0]), batch[1])
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    pl.seed_everything(0)
    model, data = Model(), TensorDataset(torch.randn(32_000, 64), torch.randn(32_000, 1))
    trainer = pl.Trainer(
        max_steps=int(10_000 * scale),
        logger=pl.loggers.TensorBoardLogger("logs"),
        log_every_n_steps=10,
        enable_checkpointing=False,
    )
    began = time.perf_counter()
    trainer.fit(model, DataLoader(data, batch_size=64, shuffle=True))
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "guard_cpu": guard_cpu(), "result": fingerprint(model)}


def guard_cpu():
    """What the journal says that measuring and live judging took, in all of the job's processes."""
    journal = sys.modules.get("sacred_guard.journal")
    paths = Path("logs").rglob(journal.PATTERN) if journal else ()
    timelines = [journal.decode(path.read_bytes().splitlines(keepends=True)) for path in paths]
    return sum(window.guard_cpu or 0 for each in timelines for window in each.windows)


def fingerprint(network):
    """Of the final weights, and of every logged point that is not itself a timing."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    (path,) = Path("logs").rglob("*tfevents*")
    points = [
        (value.tag, event.step, value.simple_value)
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if not value.tag.startswith("time/")
    ]
    weights = b"".join(each.detach().numpy().tobytes() for each in network.parameters())
    return f"{len(points)} points, {hashlib.sha256(weights + repr(points).encode()).hexdigest()}"


def interval(ratios):
    """The geometric mean, and the ends of its 95% confidence interval."""
    from scipy.stats import t

    logs = [math.log(ratio) for ratio in ratios]
    margin = t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return [math.exp(statistics.mean(logs) + shift) for shift in (0, -margin, margin)]


def main():
    jobs = {job.__name__: job for job in (stable_baselines3, lightning)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=" or ".join(jobs))
    parser.add_argument("--pairs", type=int, default=10, help="at least 2")
    parser.add_argument("--scale", type=float, default=1, help="1 is about half a minute a run")
    options = parser.parse_args()
    if options.pairs < 2 or set(options.jobs) - set(jobs):
        parser.error(f"give at least 2 pairs, and jobs among {', '.join(jobs)}")
    all_agree = True
    for name in options.jobs or jobs:
        runs = [side_by_side(jobs[name], options.scale) for _ in range(options.pairs)]
        agree = len({run["result"] for pair in runs for run in pair}) == 1
        all_agree &= agree
        print(f"{name}: weights and logged points {'are identical' if agree else 'DIFFER'}")
        for key, span in (("seconds", "training"), ("command_seconds", "the whole command")):
            ratio, low, high = interval(ours[key] / stock[key] for stock, ours in runs)
            print(
                f"  {span}: {ratio:.3f} times the unguarded "
                f"{statistics.median(stock[key] for stock, _ in runs):.1f} s "
                f"(95% interval {low:.3f} to {high:.3f}, {options.pairs} pairs)"
            )
        shares = sorted(ours["guard_cpu"] / stock["seconds"] for stock, ours in runs)
        print("  the guard's own CPU, by its journal:", *(f"{share:.2%}" for share in shares))
    return not all_agree


if __name__ == "__main__":
    sys.exit(main())
