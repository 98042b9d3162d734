"""A histogram of all the advantages so far is logged at every update."""

import numpy as np
from common import FIXED, on_gpu, steps
from tensorboardX import SummaryWriter

writer, advantages = SummaryWriter("runs"), np.empty(0, np.float32)
for update in steps():
    on_gpu()
    fresh = np.random.randn(1_024).astype(np.float32)
    advantages = fresh if FIXED else np.append(advantages, fresh)
    writer.add_scalar("advantage", fresh.mean(), update)
    writer.add_histogram("advantages", advantages, update, bins=np.linspace(-4, 4, 30))
writer.close()
