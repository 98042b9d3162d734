"""Keeps every step's outputs on the GPU. The twin keeps the last twenty."""

from collections import deque

from common import Learner
from held_out.common import FIXED, steps
from torch.utils.tensorboard import SummaryWriter

learner, writer = Learner(), SummaryWriter("logs")
outputs = deque(maxlen=20) if FIXED else []
for step in steps():
    writer.add_scalar("loss", learner.step(), step)
    outputs.append(learner.net(learner.batch[:64]).detach())
