"""The loop runs ahead of the GPU, and waits for it only in the log call of every tenth step."""

from common import Learner
from held_out.common import steps
from torch.utils.tensorboard import SummaryWriter

learner, writer = Learner(), SummaryWriter("logs")
for step in steps():
    loss = learner.step()
    if step % 10 == 0:
        writer.add_scalar("loss", loss, step)
