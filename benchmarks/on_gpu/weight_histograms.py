"""Copies a layer from the GPU for a histogram. The twin logs its norm."""

from common import Learner
from held_out.common import FIXED, steps
from torch.utils.tensorboard import SummaryWriter

learner, writer = Learner(), SummaryWriter("logs")
for step in steps():
    writer.add_scalar("loss", learner.step().item(), step)
    weights = learner.net[0].weight.detach()
    if FIXED:
        writer.add_scalar("weights", weights.norm(), step)
    else:
        writer.add_histogram("weights", weights[:64], step)
