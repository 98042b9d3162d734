"""Faults of time in the user's code."""

import collections
import copy
import gc
import itertools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from .job import UPDATE_SECONDS, case, cost_of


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
