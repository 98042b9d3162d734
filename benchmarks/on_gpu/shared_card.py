"""Another job computes on the same card. In the twin it holds memory there, and is idle."""

import os
import signal
import subprocess
import sys

from common import Learner
from held_out.common import FIXED, SECONDS, steps
from torch.utils.tensorboard import SummaryWriter

OTHER_JOB = f"""
import os, time
if os.fork():  # The job is then no child of this one.
    os._exit(0)
import torch
matrix, end = torch.randn(4096, 4096, device="cuda"), time.monotonic() + {SECONDS} + 60
print(os.getpid(), flush=True)
while time.monotonic() < end:
    time.sleep(1) if {FIXED} else (matrix @ matrix).sum().item()
"""

unguarded = {name: value for name, value in os.environ.items() if "SACRED_GUARD" not in name}
starter = subprocess.Popen(
    [sys.executable, "-c", OTHER_JOB], stdout=subprocess.PIPE, env=unguarded, start_new_session=True
)
learner, writer = Learner(), SummaryWriter("logs")
other_pid = int(starter.stdout.readline())
starter.wait()
try:
    for step in steps():
        writer.add_scalar("loss", learner.step(), step)
finally:
    os.kill(other_pid, signal.SIGKILL)
