"""Adds a penalty to a running total with its graph, which keeps activations on the GPU."""

from common import Learner
from held_out.common import FIXED, steps
from torch.utils.tensorboard import SummaryWriter

learner, writer, total_penalty = Learner(), SummaryWriter("logs"), 0
for step in steps():
    writer.add_scalar("loss", learner.step(), step)
    penalty = learner.net(learner.batch[:16]).abs().mean()
    total_penalty = total_penalty + (penalty.detach() if FIXED else penalty)
