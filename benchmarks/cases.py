"""Training loops with one planted fault each, for verdicts.py.

Usage: cases.py NAME STRENGTH LOGGER SECONDS

At strength 0 a fault is replaced by its healthy twin. Otherwise the strength is, for a fault of
time, roughly the mean extra time as a share of the healthy time, and for a leak, MB a second.
What the fault really cost is written to the file `cost`: all time beyond the CPU time of the loop's
fixed work, as a share of that work.
"""

import collections
import copy
import ctypes
import functools
import gc
import itertools
import json
import logging
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

UPDATE_SECONDS = 0.01
CASES = {}


def case(verdict=None, culprit="", logger=None, leak=False):
    """A case is a generator function, and each `yield` ends an update."""

    def register(function):
        CASES[function.__name__] = (function, verdict, culprit, logger, leak)
        return function

    return register


class Job:
    def __init__(self, strength, seconds):
        self.strength, self.seconds = strength, seconds
        self.run = self.writer = None
        self.weights = np.random.rand(20_000)
        began = time.thread_time()
        for _ in range(300):
            self.weights = np.tanh(self.weights) + 0.1
        self.repeats = UPDATE_SECONDS * 300 / (time.thread_time() - began)
        self.updates = int(seconds / UPDATE_SECONDS / (1 + min(strength, 1)))
        self.began = time.monotonic()
        self.work_seconds = 0.0

    @property
    def progress(self):
        return (time.monotonic() - self.began) / self.seconds

    @property
    def extra_seconds(self):
        """What an update's fault should cost by now: nothing at first, twice the mean at last."""
        return 2 * self.strength * UPDATE_SECONDS * self.progress

    @property
    def leak_bytes(self):
        return int((self.strength or 1) * 1e6 * UPDATE_SECONDS)

    def train(self, share=1.0):
        began = time.thread_time()
        for _ in range(max(1, round(self.repeats * share))):
            self.weights = np.tanh(self.weights) + 0.1
        self.work_seconds += time.thread_time() - began

    def items_for(self, seconds_an_item):
        """Items to add at each update, so that going over all of them costs what it should."""
        mean = (self.strength or 0.5) * UPDATE_SECONDS
        return max(1, round(2 * mean / seconds_an_item / self.updates))


def cost_of(function, items):
    began = time.thread_time()
    function(items)
    return (time.thread_time() - began) / len(items)


# Faults of time in the user's code.


def mean_reward(rewards):
    total = 0.0
    for reward in rewards:
        total += reward
    return total / len(rewards)


@case("other", "mean_reward|rewards")
def python_rescan(job):
    rewards = [] if job.strength else collections.deque(maxlen=2_000)
    new = [0.5] * job.items_for(cost_of(mean_reward, [0.5] * 500_000))
    while True:
        job.train()
        rewards.extend(new)
        mean_reward(rewards)
        yield


def is_new(state, visited):
    return state not in visited


@case("other", "is_new|visited")
def list_membership(job):
    visited = [] if job.strength else set()
    count = job.items_for(cost_of(lambda items: -1 in items, list(range(500_000))))
    while True:
        job.train()
        is_new(-1, visited)
        (visited.extend if job.strength else visited.update)(range(count))
        yield


def normalise(history):
    return np.asarray(history).std()


@case("other", "normalise|history")
def array_conversion(job):
    history, count = [], job.items_for(cost_of(normalise, [0.5] * 300_000))
    while True:
        job.train()
        history.extend([0.5] * count)
        normalise(history)
        if not job.strength:
            del history[:-1_000]
        yield


def write_results(rows):
    with open("results.json", "w") as file:
        json.dump(rows, file)


@case("other", "write_results|rows")
def rewritten_results(job):
    rows, count = [], job.items_for(cost_of(write_results, [0.123] * 100_000))
    while True:
        job.train()
        rows.extend([0.123] * count)
        write_results(rows if job.strength else rows[-50:])
        yield


def fetch_batch(seconds):
    time.sleep(seconds)


@case("other", "fetch_batch")
def slowing_server(job):
    while True:
        fetch_batch(0.001 + job.extra_seconds)
        job.train()
        yield


def fire(listeners):
    for listener in listeners:
        listener()


@case("other", "fire|listeners|lambda")
def piling_callbacks(job):
    listeners, count = [], job.items_for(cost_of(fire, [lambda: None] * 200_000))
    while True:
        job.train()
        listeners.extend([lambda: None] * count)
        fire(listeners)
        if not job.strength:
            listeners.clear()
        yield


class Priorities:
    def __init__(self, values):
        self.values = values

    def threshold(self):
        return sorted(self.values)[len(self.values) // 2]


@case("other", "threshold|values")
def sorted_priorities(job):
    draws = np.random.rand(20_000).tolist()
    count = job.items_for(cost_of(lambda values: Priorities(values).threshold(), draws))
    priorities = Priorities([] if job.strength else collections.deque(maxlen=500))
    while True:
        job.train()
        priorities.values.extend(np.random.rand(count).tolist())
        priorities.threshold()
        yield


def snapshot(statistics):
    return copy.deepcopy(statistics)


@case("other", "snapshot|statistics")
def copied_statistics(job):
    statistics, count = [], job.items_for(cost_of(snapshot, [0.5] * 50_000))
    while True:
        job.train()
        statistics += [0.5] * count
        snapshot(statistics if job.strength else statistics[-50:])
        yield


def latest_file(folder):
    return max(os.listdir(folder), key=lambda name: os.path.getmtime(f"{folder}/{name}"))


def folder_of(count):
    folder = tempfile.mkdtemp(dir=".")
    for number in range(count):
        Path(folder, str(number)).touch()
    return folder


@case("other", "latest_file|lambda")
def listed_directory(job):
    sample, folder = folder_of(2_000), folder_of(1)
    count = job.items_for(cost_of(lambda _: latest_file(sample), range(2_000)))
    for number in itertools.count():
        job.train()
        for part in range(count):
            Path(folder, f"{number if job.strength else number % 20}.{part}").touch()
        latest_file(folder)
        yield


def predict(layer, inputs):
    return layer(inputs)


@case("other", "predict|hook|lambda")
def piling_hooks(job):
    import torch

    torch.set_num_threads(1)
    trial, layer, inputs = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), torch.ones(2)
    handles = [trial.register_forward_hook(lambda *_: None) for _ in range(20_000)]
    # The first calls load code and start a collection, which are no cost of the hooks.
    count = job.items_for(min(cost_of(lambda _: trial(inputs), handles) for _ in range(5)))
    job.began = time.monotonic()
    while True:
        job.train()
        handles = [layer.register_forward_hook(lambda *_: None) for _ in range(count)]
        predict(layer, inputs)
        for handle in () if job.strength else handles:
            handle.remove()
        yield


def save_checkpoint(seconds):
    time.sleep(seconds)


@case("other", "save_checkpoint")
def slow_checkpoints(job):
    while True:
        for _ in range(80):
            job.train()
            yield
        save_checkpoint(80 * UPDATE_SECONDS * (job.strength or 0.02))


@case("other", "garbage")
def forced_collection(job):
    heap = [[number] for number in range(200_000)]
    every = max(
        1, round(cost_of(lambda _: gc.collect(), [0]) / UPDATE_SECONDS / (job.strength or 0.02))
    )
    while heap:
        for _ in range(every):
            job.train()
            yield
        gc.collect()


def poll_status(job):
    while True:
        deadline = time.perf_counter() + 0.1 * min(
            0.9, job.extra_seconds / (UPDATE_SECONDS + job.extra_seconds)
        )
        while time.perf_counter() < deadline:
            pass
        time.sleep(
            max(0, deadline - time.perf_counter())
            + 0.1 * UPDATE_SECONDS / (UPDATE_SECONDS + job.extra_seconds)
        )


@case("other", "poll_status")
def busy_thread(job):
    threading.Thread(target=poll_status, args=(job,), daemon=True).start()
    while True:
        job.train()
        yield


NEIGHBOUR = """
import sys, time
share, deadline = float(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while time.monotonic() < deadline:
    until = time.monotonic() + 0.2 * share
    while time.monotonic() < until:
        pass
    time.sleep(0.2 * (1 - share))
"""


@case("other", "another process")
def second_job(job):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    share = min(1, 2 * job.strength / (1 + job.strength))
    subprocess.Popen([sys.executable, "-I", "-c", NEIGHBOUR, str(share), str(job.seconds)])
    while True:
        job.train()
        yield


def spin(weights):
    while True:
        np.tanh(weights)


@case("other", "oversubscription")
def too_many_threads(job):
    cores = len(os.sched_getaffinity(0))
    for _ in range(round(3 * cores * bool(job.strength))):
        threading.Thread(target=spin, args=(np.random.rand(400_000),), daemon=True).start()
    job.weights = np.random.rand(400_000)
    while True:
        job.train(0.05)
        yield


# Faults of logging.


@case("logging", "metrics.json", logger="sacred")
def many_metrics(job):
    count = max(1, round(2 * job.strength * 0.25 / 5.5e-6 / job.updates)) if job.strength else 0
    while True:
        job.train()
        for number in range(count):
            job.run.log_scalar(f"metric{number}", 0.123)
        yield


@case("logging", "info", logger="sacred")
def arrays_in_info(job):
    count = max(1, round(2 * job.strength * 0.25 / 25e-6 / job.updates))
    while True:
        job.train()
        errors = job.run.info.setdefault("errors", [])
        errors.extend(job.weights[:count])
        if not job.strength:
            del errors[:-20]
        yield


@case("logging", "output", logger="sacred")
def chatty_output(job):
    from sacred.utils import apply_backspaces_and_linefeeds

    job.run.captured_out_filter = apply_backspaces_and_linefeeds
    width = round(2 * job.strength * 0.25 / 0.8e-7 / job.updates) + 10
    while True:
        job.train()
        print("x" * width)
        yield


class Dashboard:
    priority = 0

    def __init__(self, job):
        self.job = job

    def heartbeat_event(self, **event):
        deadline = time.perf_counter() + 0.25 * self.job.extra_seconds / UPDATE_SECONDS
        while time.perf_counter() < deadline:
            pass

    def __getattr__(self, name):
        return lambda *args, **kwargs: None


@case("logging", "Dashboard", logger="sacred")
def slow_observer(job):
    job.run.observers.append(Dashboard(job))
    while True:
        job.train()
        yield


@case("logging", "add_image", logger="tensorboardX")
def frequent_images(job):
    image = np.random.randint(0, 255, (3, 96, 96), dtype=np.uint8)
    owed = 0.0
    while True:
        job.train()
        owed += (job.strength or 0.02) * UPDATE_SECONDS
        while owed > 0:
            owed -= cost_of(lambda _: job.writer.add_image("frame", image), [0])
        yield


@case("logging", "debug|Logger")
def debug_logging(job):
    logger = logging.Logger("agent")
    logger.addHandler(logging.FileHandler("debug.log"))
    each = cost_of(lambda items: [logger.debug("%s", item) for item in items], range(2_000))
    while True:
        job.train()
        for number in range(round((job.strength or 0.02) * UPDATE_SECONDS / each)):
            logger.debug("action %s", number)
        yield


# Leaks.


class Agent:
    def __init__(self, frames):
        self.frames = frames


@case("other", r"Agent\.frames", leak=True)
def kept_frames(job):
    agent = Agent([] if job.strength else collections.deque(maxlen=100_000))
    while True:
        job.train()
        agent.frames.append(np.ones(job.leak_bytes, np.uint8))
        yield


SEEN = {}


@case("other", "SEEN", leak=True)
def global_cache(job):
    while True:
        job.train()
        SEEN[os.urandom(8)] = os.urandom(job.leak_bytes)
        if not job.strength and len(SEEN) > 150:
            SEEN.clear()
        yield


@functools.cache
def features(key, size):
    return os.urandom(size)


@case("other", "features", leak=True)
def unbounded_memo(job):
    while True:
        job.train()
        features(os.urandom(8) if job.strength else np.random.randint(50), job.leak_bytes)
        yield


@case("other", "backlog", leak=True)
def unread_queue(job):
    backlog = queue.Queue()
    while True:
        job.train()
        backlog.put({"observation": os.urandom(job.leak_bytes)})
        if not job.strength:
            backlog.get()
        yield


def recorder():
    trace = []

    def record(item, keep):
        trace.append(item)
        del trace[: -keep or 0]

    return record


@case("other", "trace", leak=True)
def closure_list(job):
    record = recorder()
    while True:
        job.train()
        record(os.urandom(job.leak_bytes), 0 if job.strength else 100)
        yield


@case("other", "transcript", leak=True)
def growing_bytes(job):
    transcript = bytearray()
    while True:
        job.train()
        transcript += bytes(job.leak_bytes)
        if not job.strength:
            transcript = transcript[-1_000:]
        yield


@case("other", "dataset", leak=True)
def concatenated_array(job):
    dataset = np.ones(0, np.uint8)
    while True:
        for _ in range(25):
            job.train()
            yield
        kept = dataset if job.strength else dataset[-1_000:]
        dataset = np.concatenate([kept, np.ones(25 * job.leak_bytes, np.uint8)])


@case("other", "table", leak=True)
def concatenated_table(job):
    import pandas as pd

    table = rows = pd.DataFrame(np.ones((40 * job.leak_bytes // 80, 10)))
    job.began = time.monotonic()
    while True:
        for _ in range(40):
            job.train()
            yield
        table = pd.concat([table if job.strength else rows, rows], ignore_index=True)


class Episode:
    def __init__(self, size):
        self.frames, self.last = np.ones(size, np.uint8), self


@case("other", "Episode", leak=True)
def uncollected_cycles(job):
    gc.disable()
    while True:
        job.train()
        episode = Episode(job.leak_bytes)
        if not job.strength:
            episode.last = None
        yield


def remember(item, keep, memory=[]):  # noqa: B006
    memory.append(item)
    del memory[: -keep or 0]


@case("other", "memory", leak=True)
def default_argument(job):
    while True:
        job.train()
        remember(os.urandom(job.leak_bytes), 0 if job.strength else 100)
        yield


def prefetch(job):
    fetched = []
    while True:
        time.sleep(10 * UPDATE_SECONDS)
        fetched.append(os.urandom(10 * job.leak_bytes))
        if not job.strength:
            fetched.clear()


@case("other", "fetched", leak=True)
def loader_thread(job):
    threading.Thread(target=prefetch, args=(job,), daemon=True).start()
    while True:
        job.train()
        yield


@case("other", "child processes", leak=True)
def idle_children(job):
    while True:
        for _ in range(25):
            job.train()
            yield
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        if not job.strength:
            child.communicate()


class Node:
    def __init__(self, parent):
        self.parent = parent


@case("other", "Node", leak=True)
def linked_nodes(job):
    leaf = None
    while True:
        job.train()
        leaf = leaf if job.strength else None
        for _ in range(job.leak_bytes // 90):
            leaf = Node(leaf)
        yield


@case("other", "native", leak=True)
def native_memory(job):
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    while True:
        job.train()
        block = ctypes.c_void_p(library.malloc(job.leak_bytes))
        ctypes.memset(block, 1, job.leak_bytes)
        if not job.strength:
            library.free(block)
        yield


@case("other", "descriptors", leak=True)
def open_files(job):
    while True:
        for _ in range(10):
            job.train()
            yield
        descriptor, _ = tempfile.mkstemp(dir=".")
        if not job.strength:
            os.close(descriptor)


@case("other", "threads", leak=True)
def idle_threads(job):
    while True:
        for _ in range(20):
            job.train()
            yield
        threading.Thread(
            target=time.sleep, args=(999 if job.strength else 0.1,), daemon=True
        ).start()


@case("other", "running_loss", leak=True)
def accumulated_loss(job):
    import torch

    torch.set_num_threads(1)
    weight, running_loss = torch.ones(1, requires_grad=True), 0
    job.began = time.monotonic()
    while True:
        job.train()
        loss = (weight * torch.ones(job.leak_bytes // 4)).sum()
        running_loss += loss if job.strength else loss.item()
        yield


@case("other", "figs|Figure", leak=True)
def unclosed_figures(job):
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    job.began = time.monotonic()
    while True:
        job.train()
        plt.figure(figsize=(3, 2)).canvas.draw()
        if not job.strength:
            plt.close()
        yield


# Healthy runs that look sick.


def evaluate(job, updates):
    job.train(updates)


@case()
def regular_evaluation(job):
    while True:
        for _ in range(100):
            job.train()
            yield
        evaluate(job, 20 + 40 * job.progress)


@case()
def learning_starts(job):
    while True:
        job.train(0.3 if job.progress < 0.35 else 1.5)
        yield


@case()
def slow_warm_up(job):
    while True:
        job.train(1 + 4 * max(0, 0.2 - job.progress) / 0.2)
        yield


@case(logger="sacred")
def lengthening_episodes(job):
    while True:
        length = 5 + int(30 * job.progress)
        job.train(length / 10)
        yield length


@case()
def pure_python(job):
    rewards = [0.5] * 300_000
    while True:
        mean_reward(rewards)
        yield


@case()
def small_network(job):
    import torch

    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(network.parameters())
    job.began = time.monotonic()
    while True:
        for _ in range(10):
            optimizer.zero_grad()
            network(torch.rand(64, 8)).square().mean().backward()
            optimizer.step()
        yield


@case()
def noisy_updates(job):
    while True:
        job.train(np.random.lognormal(0, 0.8))
        yield


@case()
def preallocated_buffer(job):
    buffer = np.empty((20_000, 100_000), np.uint8)
    for row in buffer:
        job.train()
        row[:] = 1
        yield


class ReplayBuffer:
    def __init__(self, capacity):
        self.capacity, self.storage = capacity, []


@case()
def list_buffer(job):
    replay = ReplayBuffer(100_000)
    while True:
        job.train()
        replay.storage.append(np.ones(20_000, np.uint8))
        del replay.storage[: -replay.capacity]
        yield


@case()
def on_policy_rollouts(job):
    while True:
        rollout = []
        for _ in range(200):
            job.train(0.8)
            rollout.append(np.ones(100_000, np.uint8))
            yield
        job.train(40)


@case()
def one_pause(job):
    while job.progress < 0.75:
        job.train()
        yield
    time.sleep(1.5)
    while True:
        job.train()
        yield


def loop(job, function, log):
    job.began, step = time.monotonic(), 0
    for steps in function(job):
        step += steps or 1
        log(step)
        if job.progress >= 1:
            break
    if job.work_seconds:
        Path("cost").write_text(str((time.monotonic() - job.began) / job.work_seconds - 1))


def main(name, strength, logger, seconds):
    function, job = CASES[name][0], Job(float(strength), float(seconds))
    if logger == "sacred":
        from sacred import Experiment
        from sacred.observers import FileStorageObserver

        experiment = Experiment(name, save_git_info=False)
        experiment.observers.append(FileStorageObserver("runs"))

        @experiment.main
        def train(_run):
            job.run = _run
            loop(job, function, lambda step: _run.log_scalar("loss", 0.5, step))

        beat = 0.25 if CASES[name][3] else 2
        experiment.run(options={"--beat-interval": beat, "--capture": "sys"})
    elif logger == "tensorboardX":
        from tensorboardX import SummaryWriter

        job.writer = SummaryWriter("runs")
        loop(job, function, lambda step: job.writer.add_scalar("loss", 0.5, step))
    else:
        import sacred_guard

        loop(job, function, lambda step: sacred_guard.update())


if __name__ == "__main__":
    main(*sys.argv[1:])
