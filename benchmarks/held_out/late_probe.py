"""A hook that is added part-way through the run files each activation under its step."""

import time

import torch
from common import FIXED, SECONDS, on_gpu, steps
from tqdm import tqdm


class Probe:
    def __init__(self):
        self.activations = {}

    def __call__(self, layer, inputs, output):
        self.activations["latest" if FIXED else len(self.activations)] = output.detach()


torch.set_num_threads(1)
encoder, probe, hook = torch.nn.Linear(4, 512), Probe(), None
probe_at = time.monotonic() + 0.5 * SECONDS
for _ in tqdm(steps()):
    if not hook and time.monotonic() > probe_at:
        hook = encoder.register_forward_hook(probe)
    encoder(torch.rand(128, 4))
    on_gpu()
