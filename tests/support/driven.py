"""Drives a real recording by a fake clock, with no thread and no waiting."""

import json
import os
from pathlib import Path

from sacred_guard.live.following import FollowedRuns
from sacred_guard.model import Holder, MemorySnapshot
from sacred_guard.model.live import RunStatus
from sacred_guard.monitor import thread, trial_router
from sacred_guard.monitor.recording import Recording
from sacred_guard.monitor.updates.clock import Trust
from sacred_guard.readers import journals
from sacred_guard.runtime import reporter_pipe
from sacred_guard.runtime.budget import CpuBudget
from sacred_guard.runtime.settings import Settings


class ScriptedMemory:
    """Stands in for the census, whose tests are elsewhere and use real objects."""

    users_data_grows = is_slower = is_calm = False
    child_pids = frozenset()

    def __init__(self, clock):
        self.rss_bytes, self.holders, self.budget = 1e9, (), CpuBudget(clock)

    def look(self):
        pass

    def begin_trial(self):
        pass

    def seconds_to_next_snapshot(self, elapsed):
        return max(0.5, min(elapsed / 60, 600))

    def read(self, at, updates, thread):
        return MemorySnapshot(at, updates, self.rss_bytes, free_bytes=8e9, holders=self.holders)


class DrivenRun:
    def __init__(self, monkeypatch, **settings):
        monkeypatch.setattr(trial_router, "GrowthWatch", ScriptedMemory)
        self.now = 1000.0
        settings = Settings.load(**{"out": "out", "quiet": True} | settings)
        self.recording = Recording(settings, stands_apart=True, now=lambda: self.now)
        # The real machine's waits and speed have nothing to do with the fake clock's seconds.
        monkeypatch.setattr(self.recording.cutter.trainer, "times", lambda: (0.0, 0.0))
        monkeypatch.setattr(self.recording.cutter._speed, "run", lambda: None)
        self.monitor = thread.Monitor(self.recording)
        self.memory = self.monitor.growth

    def spend(self, seconds, site=None):
        if site and not self.recording.clock.paused:
            self.monitor.builder.add_sample(self.recording.clock.last_tick, site, seconds)
        self.now += seconds
        self.monitor.do_what_is_due()

    def log(self, step, name="loss"):
        self.recording.clock.source("logger", Trust.LOGGED).mark(name, step)

    def optimize(self, optimizer):
        self.recording.optimizer_stepped(optimizer)
        self.now += 1e-9
        self.recording.clock.source("optimizer", Trust.OPTIMIZER).mark("step")

    def train(self, steps, seconds=0.01, *, optimizer=None, name="loss", every=1, site=None):
        for step in steps:
            self.spend(seconds, site)
            if optimizer:
                self.optimize(optimizer)
            if name and step % every == 0:
                self.log(step, name)

    def open(self, folder):
        Path(folder).mkdir(exist_ok=True)
        self.recording.writer_opened(str(Path(folder).absolute()))

    def close(self, folder):
        self.recording.trials.writer_closed(str(Path(folder).absolute()))

    def finish(self, folder="out"):
        """The timeline of each trial, in order."""
        self.recording.finish()
        self.monitor.finish()
        found = map(journals.read, journals.in_folder(Path(folder)))
        return sorted(found, key=lambda timeline: timeline.process.started)


class ReportedRun(DrivenRun):
    """Plays the reporter's loop too, over a real pipe."""

    def __init__(self, monkeypatch, **settings):
        Path("reporter").mkdir()
        pipe = Path("reporter/pipe").absolute()
        os.mkfifo(pipe)
        self.inbox = open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
        self.runs = FollowedRuns(pipe.parent, shares_stderr=True)
        monkeypatch.setenv(reporter_pipe.REPORTER_VARIABLE, str(pipe))
        super().__init__(monkeypatch, **settings)

    def log(self, step):
        super().log(step)
        self.report()

    def report(self):
        if not self.inbox.closed:
            for data in (self.inbox.read(1 << 16) or b"").split(b"\0")[:-1]:
                message = reporter_pipe.Message.decode(data)
                if message.kind == "status":
                    self.runs.note(RunStatus(*json.loads(message.text)), message.pid, self.now)
            self.runs.judge_those_due(self.now)


class Optimizer:
    def __init__(self, parameters=None):
        self.param_groups = [{"params": parameters or [object()]}]


def step_seconds(timeline):
    return sum(s.seconds for s in timeline.windows) / sum(s.steps for s in timeline.windows)


def holder(name, length):
    return Holder(name, "list of ndarray", length, item_bytes=1e5, chain=f"train(): agent.{name}")
