"""Reports made up record by record, so that the views are tested apart from the diagnosis."""

import random
from dataclasses import replace

from sacred_guard.api.judging import judge
from sacred_guard.api.reports import Report, RunReport
from sacred_guard.diagnosis.sweeps import separation
from sacred_guard.model import Finding, Note, Process, Timeline, Window
from sacred_guard.model.recorded.memory import Children
from sacred_guard.model.recorded.places import Frame, Location, Site
from sacred_guard.model.results import Pace
from sacred_guard.model.trends import Forecast, Segment, Track

from .memory_runs import UPDATES_A_SECOND, Run

HOUR, DAY, GB = 3_600, 86_400, 1e9
WEEK, ONSET, PAUSE = 7 * DAY, 38 * HOUR, (100 * HOUR, 5 * HOUR)
STEP = 0.08
HOSTILE = "'\"></script><img src=x onerror=alert(1)>[red]\x1b[2J\u202e\ud800{{ 7 * 7 }}"

TRAIN, UPDATE = Frame("train", "train.py", 88), Frame("Agent.update", "agent.py", 57)
COLLECT = Frame("collect", "train.py", 52)
SCAN = Site("code", "Replay.sample", "replay.py", 41, "sorted", (TRAIN, UPDATE))
EARLY_SITES = {
    Site("environment", "collect", "train.py", 54, "VecEnv.step", (TRAIN,)): 0.026,
    Site("learner", "Agent.act", "agent.py", 31, "Module.forward", (TRAIN, COLLECT)): 0.012,
    Site("learner", "Agent.update", "agent.py", 63, "Tensor.backward", (TRAIN,)): 0.034,
    Site("logging", "train", "train.py", 91, "add_scalar"): 0.003,
    SCAN: 0.005,
}
SOURCES = {
    ("replay.py", 39): "    def sample(self, count):",
    ("replay.py", 40): '        """The transitions that surprised the critic most."""',
    ("replay.py", 41): "        ranked = sorted(self.items, key=lambda item: item.error)",
    ("replay.py", 42): "        return collate(ranked[-count:])",
    ("train.py", 54): "        observations, rewards, done, _ = envs.step(actions)",
    ("agent.py", 31): "        return self.policy(observations).sample()",
    ("agent.py", 63): "        loss.backward()",
    ("train.py", 91): '        writer.add_scalar("loss", loss, step)',
}
SLOWDOWN = Finding(
    "slowdown",
    "other",
    "Replay.sample (replay.py:41) -> sorted",
    "A step went from 80 ms to 200 ms since hour 38; 47 h lost.",
    "Keep the items in a heap, or bound them with `deque(maxlen=...)`.",
    {"onset_s": ONSET, "lost_s": 47 * HOUR},
    location=Location("replay.py", 41, "Replay.sample", SOURCES["replay.py", 41]),
    share_now=0.6,
)
LEAK = Finding(
    "growth",
    "other",
    "Replay.items (list of Transition)",
    "Memory grows by 5 GB a day, and runs out in about 3 days.",
    "Drop the items that are no longer needed.",
    {"onset_s": ONSET, "full_in_s": 3 * DAY},
)


def week(slowing=True, leaking=True, windows=1_000, seed=0):
    """A job with workers that runs for a week, with one pause."""
    noise = random.Random(seed)
    added = 0.12 * slowing

    def step_at(seconds):
        worked = max(0, seconds - ONSET) - PAUSE[1] * (seconds > PAUSE[0])
        return STEP * (1 + added / STEP) ** (worked / (WEEK - ONSET - PAUSE[1]))

    def track(kind, title, start, a_day=0.0, unit="bytes", **more):
        points = [
            (end, start * noise.gauss(1, 0.01) + a_day * max(0, end - ONSET) / DAY) for end in ends
        ]
        return Track(kind, title, unit, points, a_day / DAY, **more)

    width = WEEK / windows
    ends = [width * (count + 1) for count in range(windows)]
    ends = [end for end in ends if not PAUSE[0] < end < sum(PAUSE) + width]
    steps = [width / step_at(end) / noise.lognormvariate(0, 0.05) for end in ends]
    series = [Window(end, width, count, count) for end, count in zip(ends, steps)]
    parts = {"learner": 46, "environment": 26, "your code": 5, "log calls": 3}
    pace = Pace(
        early_ms=1000 * STEP,
        late_ms=1000 * (STEP + added),
        early_step_seconds=STEP,
        late_step_seconds=STEP + added,
        early_parts=parts,
        late_parts=parts | {"your code": 5 + 1000 * added},
        updates=sum(steps),
        seconds=WEEK - PAUSE[1],
        series=series,
        segments=[Segment(0, ONSET, STEP, STEP), Segment(ONSET, WEEK, STEP, STEP + added)],
        pauses=[PAUSE],
        early_sites=EARLY_SITES,
        late_sites=EARLY_SITES | {SCAN: EARLY_SITES[SCAN] + added},
        early=(0, ONSET),
        late=(WEEK - 12 * HOUR, WEEK),
    )
    leak = 5 * GB * leaking
    forecast = Forecast(54 * GB, 3 * DAY, 2.4 * DAY, 4 * DAY) if leaking else None
    tracks = (
        track("job", "the job's memory", 12 * GB, leak, forecast=forecast, detail="cgroup limit"),
        track("processes", "main process", 4 * GB, leak),
        track("processes", "8 environment workers", 8 * GB),
        track("holder", "Replay.items", GB, leak, blamed=leaking, detail="agent.replay.items"),
        track("holder", "recent_returns", 100, unit="items"),
    )
    findings = (SLOWDOWN,) * slowing + (LEAK,) * leaking
    return RunReport(
        "runs/7",
        "other" if findings else "healthy",
        findings[0].summary if findings else "No drift above 4%; memory is flat.",
        findings,
        notes=(Note("pause", "The run paused for 5 h, which is not counted."),),
        pace=pace,
        timeline=Timeline("journal", series, sources=SOURCES),
        tracks=tracks,
    )


def leaking_workers():
    """Ten minutes, really judged, in which two workers each keep 1 MB a second.

    An update has ten steps.
    """
    updates = 2 * UPDATES_A_SECOND
    windows = [Window(end, 2, updates, 10 * updates) for end in range(2, 601, 2)]
    leaking = Run(600).leaking(DAY * 1e6, chain="agent.frames")
    workers = [leaking.timeline("environment worker", pid) for pid in (2, 3)]
    main = Run(600).timeline()
    snapshots = [
        replace(own, children=(Children("python", (2, 3), 2 * worker.rss_bytes),))
        for own, worker in zip(main.snapshots, workers[0].snapshots)
    ]
    return judge("runs/8", [replace(main, windows=windows, snapshots=snapshots), *workers])


def hostile(run):
    """The same run, with markup and terminal codes in every name that a user chooses."""
    site = Site("code", HOSTILE, HOSTILE, 1, HOSTILE, (Frame(HOSTILE, HOSTILE, 2),))
    words = dict.fromkeys(("culprit", "summary", "advice"), HOSTILE)
    return replace(
        with_settings(run, HOSTILE, host=HOSTILE, **{HOSTILE: HOSTILE}),
        findings=(replace(SLOWDOWN, **words, location=Location(HOSTILE, 1, HOSTILE, HOSTILE)),),
        notes=(Note("pause", f"`{HOSTILE}`"),),
        problems=(HOSTILE,),
        pace=replace(run.pace, late_sites={site: 0.2}, late_parts={HOSTILE: 200}, counted=HOSTILE),
        tracks=tuple(
            replace(track, title=HOSTILE, unit=HOSTILE, detail=HOSTILE) for track in run.tracks
        ),
    )


def with_settings(run, path, host="", **config):
    return replace(run, path=path, timeline=replace(run.timeline, host=host, config=config))


def started_at(run, seconds, pid):
    process = Process("job", "", pid, seconds, program="train.py")
    return replace(run, timeline=replace(run.timeline, process=process))


def report_of(*runs):
    ordered = tuple(sorted(runs, key=lambda run: not run.findings))
    return Report(ordered, separation=separation(ordered))


def sweep(count):
    """The runs with prioritised replay slow down."""
    kinds = {sick: week(sick, sick, windows=200) for sick in (False, True)}
    return report_of(
        *(
            with_settings(
                kinds[number % 4 == 0],
                f"/data/sweep/{number}",
                host=f"node{number % 3}",
                seed=number,
                replay="uniform" if number % 4 else "prioritised",
                lr=10.0 ** -(2 + number % 5),
                env="Ant-v5",
            )
            for number in range(count)
        )
    )
