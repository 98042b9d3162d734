"""The loop waits for JAX in `float`, on the line of a log call."""

from held_out.common import steps
from jax_learner import JaxLearner
from tensorboardX import SummaryWriter

learner, writer = JaxLearner(), SummaryWriter("logs")
for step in steps():
    loss = learner.step()
    writer.add_scalar("loss", float(loss), step)
    writer.add_scalar("rate", 1e-4, step)
