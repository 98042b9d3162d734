"""How much `attach` slows a busy job. Usage: attach.py [PAIRS [SECONDS]]

One job runs throughout. Each stretch under `attach`, from its start to its report, is set against
the stretches before and after it, so that a drift in the machine's speed cancels.
"""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = """
import signal, time, torch
from tensorboardX import SummaryWriter
torch.set_num_threads(1)
net = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1))
optimizer, writer, step = torch.optim.Adam(net.parameters()), SummaryWriter("events"), 0
signal.signal(signal.SIGUSR1, lambda *_: print(step, time.monotonic(), flush=True))
print(flush=True)
while True:
    optimizer.zero_grad()
    net(torch.randn(256, 64)).square().mean().backward()
    optimizer.step()
    if (step := step + 1) % 20 == 0:
        writer.add_scalar("loss", 1.0, step)
"""


def seconds_a_step(job, during):
    def position():
        job.send_signal(signal.SIGUSR1)
        return map(float, job.stdout.readline().split())

    first_step, began = position()
    during()
    last_step, ended = position()
    return (ended - began) / (last_step - first_step)


def main(pairs=20, seconds=5):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(JOB)
        job = subprocess.Popen([sys.executable, "train.py"], cwd=folder, stdout=subprocess.PIPE)

        def attach():
            words = ["-m", "sacred_guard", "attach", str(job.pid), f"--seconds={seconds}", "--json"]
            done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
            assert "train.py:" in done.stdout, f"no stacks were read: {done.stderr}"

        try:
            job.stdout.readline()
            time.sleep(2)
            alone, ratios = seconds_a_step(job, lambda: time.sleep(seconds)), []
            for _ in range(pairs):
                before, attached = alone, seconds_a_step(job, attach)
                alone = seconds_a_step(job, lambda: time.sleep(seconds))
                ratios.append(2 * attached / (before + alone))
        finally:
            job.kill()
            job.wait()
    margin = 2 * statistics.stdev(ratios) / len(ratios) ** 0.5
    print(
        f"attached / alone: mean {statistics.mean(ratios):.4f} ± {margin:.4f}, "
        f"median {statistics.median(ratios):.4f}, in {pairs} pairs"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
