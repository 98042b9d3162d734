"""Healthy runs that look sick."""

import time

import numpy as np

from .job import case
from .slow_code import mean_reward


def evaluate(job, updates):
    job.train(updates)


@case()
def regular_evaluation(job):
    while True:
        for _ in range(100):
            job.train()
            yield
        evaluate(job, 40)


def learn(job):
    job.train(1.2)


@case()
def learning_starts(job):
    while True:
        job.train(0.3)
        if job.progress > 0.35:
            learn(job)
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
