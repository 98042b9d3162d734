"""Leaks of memory that Python objects hold."""

import collections
import functools
import gc
import os
import queue
import threading
import time

import numpy as np

from .job import UPDATE_SECONDS, case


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
