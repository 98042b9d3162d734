"""Each checkpoint compresses every trajectory so far along with the weights."""

import numpy as np
from common import FIXED, on_gpu, steps
from tqdm import tqdm


def save(weights, trajectories):
    np.savez_compressed("checkpoint.npz", weights=weights, trajectories=trajectories)


weights, trajectories = np.random.rand(5_000), []
for step in tqdm(steps()):
    on_gpu()
    trajectories.append(np.random.randint(0, 18, 1_200))
    if step % 40 == 39:
        save(weights, trajectories)
        if FIXED:
            trajectories.clear()
