"""Rank 0 logs a large image at every step, and the other ranks appear to wait on the network.

    sacred-guard run --out out -m torch.distributed.run --nproc-per-node 2 \\
        examples/rank_zero_logs.py
    sacred-guard check out

With --fixed, it logs one every 200 steps.
"""

import argparse
import time

import torch
import torch.distributed
from torch.utils.tensorboard import SummaryWriter


def train(steps, image_every):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    writer = SummaryWriter("runs/ddp") if torch.distributed.get_rank() == 0 else None
    for step in range(steps):
        time.sleep(0.015)  # A GPU at work.
        loss = model(torch.randn(32, 64)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if writer:
            writer.add_scalar("loss", loss.item(), step)
            if step % image_every == 0:
                writer.add_image("attention", torch.rand(3, 320, 320), step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--fixed", action="store_true")
    options = parser.parse_args()
    torch.distributed.init_process_group("gloo")
    train(options.steps, 200 if options.fixed else 1)
    torch.distributed.destroy_process_group()
