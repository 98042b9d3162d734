"""A log call that waits for an accelerator's work is not counted as logging."""

import collections
import functools
import logging
import threading
import time
import zlib
from importlib.util import find_spec

import pytest
from support import guard_run, script, wait_until

import sacred_guard
from sacred_guard.monitor.sampling.sampler import StackReader, StackSampler
from sacred_guard.stacks import device_waits

JAX = """
import logging, time
import jax
from tensorboardX import SummaryWriter

@jax.jit
def train_step(weights):
    weights = jax.lax.fori_loop(0, 30, lambda _, each: jax.numpy.tanh(each @ each), weights)
    return weights, weights.mean()

logging.basicConfig(filename="train.log", level=logging.INFO)
weights, writer = jax.numpy.eye(400), SummaryWriter("logs")
for step in range(60):
    weights, loss = train_step(weights)
    writer.add_scalar("rate", 0.1, step)
"""


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("writer.add_scalar('loss', loss, step)", "device"),
        ("writer.add_scalar('loss', float(loss), step)", "device"),
        ("logging.info('the loss is %f', loss)", "device"),
        ("loss.block_until_ready()", "code"),
    ],
)
def test_the_wait_for_jax_is_training_wherever_it_falls(line, kind):
    guard_run(script(f"{JAX}    {line}"), JAX_PLATFORMS="cpu")
    (run,) = sacred_guard.check("logs").runs
    seconds = collections.Counter()
    for window in run.timeline.windows:
        seconds["timed calls"] += sum(window.calls.values())
        for site, sampled in window.sites.items():
            seconds[site.kind] += sampled
    assert seconds.most_common(1)[0][0] == kind and run.verdict != "logging"


@pytest.fixture
def kind_while_logging(tmp_path, monkeypatch):
    """Logs a value that is read by a native call, and gives a function that samples the logging.

    With no GPU at hand, an open file stands for the driver.
    """
    answer, is_over, threads = threading.Lock(), threading.Event(), []
    readers = {
        "spins": functools.partial(zlib.crc32, bytes(200_000_000)),
        "sleeps": functools.partial(answer.acquire),
    }

    def start(reader):
        value = type("Value", (), {"__int__": staticmethod(readers[reader])})()
        record = logging.makeLogRecord({"msg": "%d", "args": (value,)})

        def keep_logging():
            while not is_over.is_set():
                record.getMessage()

        threads.append(thread := threading.Thread(target=keep_logging))
        thread.start()
        sampler = StackSampler(StackReader(), time.sleep)
        options = {"native_id": thread.native_id}
        return lambda: sampler.sample(0.01, thread.ident, **options)[0].kind

    monkeypatch.setattr(device_waits, "_DRIVERS", (str(tmp_path / "driver"),))
    (tmp_path / "driver").touch()
    answer.acquire()
    yield start
    is_over.set()
    answer.release()
    threads[0].join()


def test_a_logger_that_spins_in_one_native_call_waits_for_the_gpu(kind_while_logging):
    with open("driver"):
        kind = kind_while_logging("spins")
        wait_until(lambda: kind() == "device")


def test_the_same_call_is_logging_in_a_program_that_uses_no_gpu(kind_while_logging):
    kind = kind_while_logging("spins")
    kinds = {kind() for _ in range(20)}
    assert "logging" in kinds and "device" not in kinds


def test_a_logger_that_sleeps_as_it_does_for_a_disk_is_logging(kind_while_logging):
    with open("driver"):
        kind = kind_while_logging("sleeps")
        wait_until(lambda: kind() == "logging")
        assert "device" not in {kind() for _ in range(20)}
