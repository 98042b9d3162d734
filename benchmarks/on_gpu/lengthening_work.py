"""The GPU's work grows with each step, and the loop waits for it on the line of a log call."""

from common import Learner
from held_out.common import FIXED, steps
from torch.utils.tensorboard import SummaryWriter

learner, writer = Learner(), SummaryWriter("logs")
archive = learner.batch.repeat(64, 1)
for step in steps():
    loss = learner.step()
    searched = archive[: 1024 if FIXED else 1024 + 32 * step]
    novelty = (searched @ learner.batch.T).max()
    writer.add_scalar("loss", (loss + novelty).item(), step)
