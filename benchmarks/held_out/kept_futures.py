"""Every future of the prefetching threads is kept, and with it the batch that it returned."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import FIXED, on_gpu, steps
from tensorboardX import SummaryWriter


class Prefetcher:
    def __init__(self):
        self.pool = ThreadPoolExecutor(2)
        self.requests = [self.pool.submit(np.ones, 12_000)]

    def next_batch(self):
        self.requests.append(self.pool.submit(np.ones, 12_000))
        return (self.requests.pop(0) if FIXED else self.requests[-2]).result()


batches, writer = Prefetcher(), SummaryWriter("runs")
for step in steps():
    writer.add_scalar("loss", batches.next_batch().mean(), step)
    on_gpu()
writer.close()
