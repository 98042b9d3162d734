"""The loop waits for JAX inside the log call."""

from held_out.common import steps
from jax_learner import JaxLearner
from tensorboardX import SummaryWriter

learner, writer = JaxLearner(), SummaryWriter("logs")
for step in steps():
    writer.add_scalar("loss", learner.step(), step)
