"""It was always slow: each sample is read from a network disk while training stands still.

sacred-guard run --out out examples/slow_loader.py
sacred-guard run --out cured examples/slow_loader.py --workers 8
"""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(0.001)  # The read.
        return torch.rand(784), index % 10


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Linear(784, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)
    )
    optimizer, end = torch.optim.Adam(model.parameters()), time.monotonic() + options.seconds
    for images, labels in DataLoader(Images(), batch_size=32, num_workers=options.workers):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        if time.monotonic() > end:
            break
