"""Seeded snapshots of memory, for runs of any length, on the schedule that the guard keeps."""

import numpy as np

from sacred_guard.model import Holder, MemorySnapshot, Process, Timeline
from sacred_guard.model.recorded.places import Frame

MB, GB, HOUR, DAY = 1e6, 1e9, 3_600, 86_400
UPDATES_A_SECOND = 10


def snapshot_times(seconds):
    times = [0.5]
    while times[-1] < seconds:
        elapsed = times[-1]
        times.append(elapsed + max(0.5, min(elapsed / 20, 2), min(elapsed / 60, 600)))
    return np.array(times[:-1])


class Run:
    """Starts flat. Each method adds one kind of behaviour, and returns the run."""

    def __init__(self, seconds, seed=0, free=24 * GB):
        self.seconds, self.free = seconds, free
        self.random = np.random.default_rng(seed)
        self.times = snapshot_times(seconds)
        self.resident, self.reserved, self.blocks, self.unused = np.zeros((4, len(self.times)))
        self.holders = []

    def add(self, amounts):
        self.resident, self.reserved = self.resident + amounts, self.reserved + amounts
        return self

    def noisy(self):
        """Temporaries, the allocator's steps, a wander, warm-up and a checkpoint now and then."""
        random, times, count = self.random, self.times, len(self.times)
        self.add(random.uniform(0, random.choice([1, 10, 60]) * MB, count))
        for at in np.exp(random.uniform(0, np.log(self.seconds), random.poisson(3))):
            self.add(random.uniform(1, 30) * MB * (times > at))
        wander, memory = [0.0], random.uniform(0.5, 0.95)
        for shock in random.normal(0, random.uniform(0, 2) * MB, count - 1):
            wander.append(memory * wander[-1] + shock)
        self.add(wander).add(random.uniform(0, 100) * MB * -np.expm1(-times / random.uniform(1, 3)))
        return self.add(300 * MB * (random.random(count) < 0.02))

    def holding(self, lengths, item_bytes, name="Agent.frames", **details):
        """With a name of None, no holder is recorded for it."""
        if name:
            self.holders.append((name, np.floor(lengths), item_bytes, details))
        self.blocks = self.blocks + np.floor(lengths) * bool(name)
        return self.add(np.floor(lengths) * item_bytes)

    def leaking(self, a_day, onset=0, until=np.inf, **details):
        items = UPDATES_A_SECOND * (np.clip(self.times, onset, until) - onset)
        return self.holding(items, a_day / DAY / UPDATES_A_SECOND, **details)

    def cycling(self, peak, cycles, name="rollout"):
        period = self.seconds / cycles
        return self.holding(1_000 * (self.times % period) / period, peak / 1_000, name)

    def preallocated(self, filled):
        self.resident = self.resident + filled * self.times / self.seconds
        return self

    def timeline(self, role="", pid=1, **process):
        snapshots = [self._snapshot(position) for position in range(len(self.times))]
        who = Process("job", "host", pid, 0, worker=role, role=role, **process)
        return Timeline("journal", [], snapshots, who, sources={("train.py", 7): "  keep(frame)"})

    def _snapshot(self, position):
        holders = [
            Holder(
                **{"name": name, "type": "list", "added_at": Frame("step", "train.py", 7)}
                | {"length": float(lengths[position]), "item_bytes": item_bytes}
                | details
            )
            for name, lengths, item_bytes, details in self.holders
            if lengths[:position].any()  # It is found only once it has grown.
        ]
        return MemorySnapshot(
            at=self.times[position],
            updates=UPDATES_A_SECOND * self.times[position],
            rss_bytes=GB + self.resident[position],
            reserved_bytes=9 * GB + self.reserved[position],
            python_blocks=1e6 + self.blocks[position],
            free_bytes=self.free + self.resident[-1] - self.resident[position],
            allocator_free_bytes=self.unused[position],
            holders=tuple(holders),
        )


def healthy(seed, seconds=None):
    """From 20 seconds to 30 days, with one of the things that look like a leak and are none."""
    random = np.random.default_rng([seed, 1])
    drawn_seconds = np.exp(random.uniform(np.log(20), np.log(30 * DAY)))
    run = Run(seconds or drawn_seconds, seed).noisy()
    name, size = random.choice(["buffer", None]), random.uniform(20, 2_000) * MB
    a_day = size * DAY / run.seconds
    return random.choice(
        [
            lambda: run,
            lambda: run.cycling(size, random.uniform(2.2, 40), name),
            lambda: run.preallocated(size),
            lambda: run.leaking(a_day, until=random.uniform(0.1, 0.7) * run.seconds, name=name),
            lambda: run.leaking(a_day, limit=3 * UPDATES_A_SECOND * run.seconds),
            lambda: run.leaking(random.uniform(1, 60) * MB, name=name),
            lambda: run.add(size * (run.times > random.uniform(0, run.seconds))),
        ]
    )()
