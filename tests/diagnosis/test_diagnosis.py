"""Verdicts from made-up measurements, so that no clock is involved. Each fault has its twin."""

import dataclasses
import itertools
import random

import msgspec
import pytest
from support.recorded import sacred_run, with_heartbeats

from sacred_guard import check
from sacred_guard.api.judging import judge
from sacred_guard.model import OWN_THREADS, Finding, MemorySnapshot, Process, Site, Timeline, Window
from sacred_guard.model.recorded.places import Frame

PROCESS = Process("job", "host", 1, 0.0)
TRAIN = Site("learner", "train", "train.py", 10, "backward")
SCAN = Site("code", "baseline", "train.py", 20, "median")
WAIT = Site("communication", "train", "train.py", 12, "all_reduce")
BEAT = "FileStorageObserver rewrites info.json"


def timeline(window, snapshots=(), process=PROCESS, count=40):
    """`window(x)` gives the seconds added to a second of work, and more fields, at progress x."""
    windows, end = [], 0
    for index in range(count):
        extra, fields = window(index / count)
        end += 1 + extra
        usual = {"updates": 100, "steps": 100, "cpu": 1, "cpu_wait": 0, "probe": 1e-4}
        usual |= {"sites": {TRAIN: 1}, "stack_samples": 40}
        windows.append(Window(end=end, seconds=1 + extra, **usual | fields))
    return Timeline("journal", windows, snapshots, process)


def judged(*args, **kwargs):
    return judge("run", [timeline(*args, **kwargs)])


def steady(x):
    return 0, {}


def heartbeat(t):
    return {"beats": 1, "beat_seconds": t, "beat_parts": {BEAT: t}}


def rescan(t):
    return {"cpu": 1 + t, "sites": {TRAIN: 1, SCAN: t}}


FAULTS = {
    f"Sacred heartbeat: {BEAT}": ("logging", heartbeat),
    "W.add_image('a')": ("logging", lambda t: {"cpu": 1 + t, "calls": {"W.add_image('a')": t}}),
    "baseline (train.py:20) -> median": ("other", rescan),
    "garbage collection": ("other", lambda t: {"cpu": 1 + t, "gc": t}),
    "CPU contention with another process (pid 4, python)": (
        "other",
        lambda t: {"cpu_wait": t, "rivals": {"pid 4, python": t / 5}},
    ),
    "CPU oversubscription": ("other", lambda t: {"cpu_wait": t, "rivals": {OWN_THREADS: t}}),
    "CPU throttling": ("other", lambda t: {"cpu_wait": t, "throttled": t}),
    "CPU contention with other virtual": ("other", lambda t: {"steal": t}),
    "another thread of this program: poll": ("other", lambda t: {"user_threads": {"poll": t}}),
}


@pytest.mark.parametrize("culprit", FAULTS)
def test_a_rising_cost_is_named_and_a_small_one_is_not(culprit):
    verdict, fields = FAULTS[culprit]
    run = judged(lambda x: (1.5 * x, fields(1.5 * x)))
    first = run.findings[0]
    assert (run.verdict, first.symptom) == (verdict, "slowdown") and first.culprit.startswith(
        culprit
    )
    assert (
        first.evidence["explained"] > 0.7
        and first.evidence["late_ms"] > 1.7 * first.evidence["early_ms"]
    )
    assert judged(lambda x: (0.05 * x, fields(0.05 * x))).verdict == "healthy"


def test_steady_logging_is_overhead():
    (finding,) = judged(lambda x: (0.5, heartbeat(0.5) | {"beats": 50})).findings
    assert (finding.symptom, finding.cause, finding.evidence["share"]) == (
        "overhead",
        "logging",
        0.33,
    )


def test_a_costly_beat_that_training_does_not_feel_is_not_blamed():
    beside = heartbeat(0.5) | {"cpu_during_beats": 0.5}
    assert judged(lambda x: (0, beside)).verdict == "healthy"


def test_another_process_on_the_gpu_is_named():
    (finding,) = judged(lambda x: (0, {"gpu_rivals": {"pid 9, python": 0.5}})).findings
    assert finding.culprit == "GPU contention with another process (pid 9, python)"


def test_a_rise_spread_over_everything_is_unexplained():
    def window(x):
        sites = {SCAN._replace(function=f"part{n}"): (1 + x) / 6 for n in range(6)}
        return x, {"cpu": 1 + x, "sites": sites}

    assert judged(window).verdict == "unexplained"


@pytest.mark.parametrize(
    ("window", "note"),
    [
        (lambda x: at(SCAN, 2 * (x > 0.3)), "phase_change"),
        (lambda x: (3 * (x < 0.2), {}), "phase_change"),
        (lambda x: (2 * x, {"steps": 100 + 200 * x}), "phase_change"),
        (lambda x: (x, {"cpu": 1 + x, "probe": 1e-4 * (1 + x)}), "machine_speed"),
        (lambda x: (90, {"longest": 90}) if x == 0.9 else (0, {}), "pause"),
        (lambda x: (0, {"job_cpu": 1, "cores": 12, "sites": {SCAN: 1}}), "underused_cores"),
    ],
)
def test_what_only_looks_sick_gets_a_note(window, note):
    run = judged(window)
    assert run.verdict == "healthy" and note in [each.kind for each in run.notes]


@pytest.mark.parametrize(("kind", "verdict"), [("io", "other"), ("evaluation", "healthy")])
def test_recurring_stalls_are_a_fault_unless_they_are_work(kind, verdict):
    site = SCAN._replace(kind=kind)
    stall = {
        "stalls": 1,
        "stall_seconds": 2,
        "longest": 2,
        "stall_sites": {site: 2},
        "sites": {TRAIN: 1, site: 2},
    }
    assert judged(lambda x: (2, stall) if round(60 * x) % 5 == 0 else (0, {})).verdict == verdict


def test_too_little_data_says_how_much_is_needed():
    run = judged(steady, count=2)
    assert run.verdict == "too_short" and "at least 6 updates" in run.summary


def test_the_rank_at_fault_is_named_whatever_the_hosts_clocks_say():
    waiting = timeline(
        lambda x: (x, {"sites": {TRAIN: 1, WAIT: x}}), process=Process("job", "b", 1, -9e8, rank=1)
    )
    slow = timeline(lambda x: (x, rescan(x)), process=Process("job", "a", 1, 9e8, rank=0))
    run = judge("run", [waiting, slow])
    assert [finding.culprit for finding in run.findings] == [f"rank 0: {SCAN}"]
    assert "rank 1 only waited" in run.notes[-1].summary


@pytest.mark.parametrize(("growth", "verdict"), [(2.5, "other"), (0, "healthy")])
def test_a_machine_that_flips_its_speed_hides_no_slowdown(growth, verdict):
    def window(x):
        is_slow = x > 0.5
        seconds = (1 + growth * x) * (1 + 0.2 * is_slow)
        return seconds - 1, {"cpu": seconds, "sites": {TRAIN: seconds}, "probe": 1e-4 * 2**is_slow}

    assert judged(window).verdict == verdict


@pytest.mark.parametrize(("stack_samples", "verdict"), [(2, "healthy"), (200, "logging")])
def test_a_sampled_logger_near_the_limit_needs_enough_samples(stack_samples, verdict):
    write = Site("logging", "train", "train.py", 30, "Logger.info")
    fields = {"sites": {TRAIN: 0.82, write: 0.18}, "stack_samples": stack_samples}
    assert judged(lambda x: (0, fields)).verdict == verdict


def on_a_machine(slowness, work, power=0.7):
    """`work(x)` gives the seconds of each site, which the machine stretches by some power."""

    def window(x):
        sites = {site: t * slowness(x) ** power for site, t in work(x).items()}
        seconds = sum(sites.values())
        return seconds - 1, {
            "cpu": seconds,
            "sites": sites,
            "probe": 1e-4 * slowness(x),
            "probes": 8,
        }

    return window


@pytest.mark.parametrize("slowing", [0.4, 0.6, 0.8])
@pytest.mark.parametrize(("growth", "verdict"), [(0, "healthy"), (0.6, "other")])
def test_a_model_that_a_crowded_host_slows_more_than_the_probe_is_not_blamed(
    slowing, growth, verdict
):
    exact = on_a_machine(lambda x: 1 + slowing * x, lambda x: {TRAIN: 1 + growth * x}, power=1.25)
    noise = random.Random(1)

    def window(x):
        extra, fields = exact(x)
        return extra, fields | {"probe": fields["probe"] * noise.uniform(0.9, 1.1)}

    assert judged(window, count=30).verdict == verdict


SPELLS = {
    "slow in the middle": lambda x: 2.2 if 0.4 < x < 0.7 else 1,
    "slow at first": lambda x: 2.2 if x < 0.35 else 1,
    "slow at last": lambda x: 2.2 if x > 0.6 else 1,
}


@pytest.mark.parametrize("spell", SPELLS)
@pytest.mark.parametrize("power", [0.3, 0.9])
def test_a_slow_spell_neither_hides_a_rise_nor_makes_one(spell, power):
    def verdict(work):
        run = judged(on_a_machine(SPELLS[spell], work, power))
        return run.verdict, [finding.culprit for finding in run.findings]

    assert verdict(lambda x: {TRAIN: (1 + 8 * x) ** 0.5}) == ("other", [str(TRAIN)])
    assert verdict(lambda x: {TRAIN: 1, SCAN: 0.4 * x}) == ("other", [str(SCAN)])
    assert verdict(lambda x: {TRAIN: 1, SCAN: 0.4}) == ("healthy", [])


def test_times_are_given_as_measured_and_at_equal_speed():
    window = on_a_machine(SPELLS["slow at first"], lambda x: {TRAIN: 1, SCAN: x})
    (finding,) = judged(window).findings
    assert finding.evidence["late_ms"] < 1.1 * finding.evidence["early_ms"]
    assert "2 times as slow" in finding.summary and finding.evidence["explained"] > 0.9


@pytest.mark.parametrize(("cores", "verdict"), [(1, "logging"), (8, "other")])
def test_a_writers_thread_that_takes_the_only_core_is_logging(cores, verdict):
    fields = {"cpu_wait": 0.5, "job_cpu": 1.5, "cores": cores, "calls": {"W.add_image('a')": 0.05}}
    fields["logger_threads"] = {"tensorboardX background threads": 0.5}
    run = judged(lambda x: (0.5, fields))
    assert run.verdict == verdict
    assert (run.findings[0].culprit == "W.add_image('a')") == (verdict == "logging")


def test_a_thread_that_takes_ever_more_of_the_only_core_is_named():
    def window(x):
        return x, {"cpu_wait": x, "job_cpu": 1 + x, "cores": 1, "user_threads": {"poll": x}}

    assert "another thread of this program: poll" in judged(window).findings[0].culprit


@pytest.mark.parametrize(("job_cpu", "culprit"), [(2, "oversubscription"), (1.02, "another")])
def test_own_threads_are_blamed_only_if_they_ran(job_cpu, culprit):
    fields = {"cpu_wait": 1, "job_cpu": job_cpu, "rivals": {OWN_THREADS: 0.02}}
    assert culprit in judged(lambda x: (1, fields)).findings[0].culprit


@pytest.mark.parametrize(("last_cost", "verdict"), [(0.26, "logging"), (0.12, "healthy")])
def test_a_machine_that_speeds_up_does_not_hide_a_loggers_rising_share(last_cost, verdict):
    def window(x):
        work = 1.3 - 0.3 * x
        cost = last_cost * x * work
        return work + cost - 1, {"cpu": work + cost, "calls": {"W.add_image('a')": cost}}

    run = judged(window)
    assert run.verdict == verdict and all("hide" in f.summary for f in run.findings)


@pytest.mark.parametrize("growth", [0.6, 0])
def test_a_rival_that_leaves_does_not_hide_a_slowdown(growth):
    def window(x):
        wait = 0.7 * (x < 0.4)
        return growth * x + wait, rescan(growth * x) | {"cpu_wait": wait}

    assert (str(SCAN) in [f.culprit for f in judged(window).findings]) == bool(growth)


@pytest.mark.parametrize(("growth", "verdict"), [(0, "healthy"), (1, "other")])
def test_a_machine_that_slows_smoothly_is_not_taken_for_the_program(growth, verdict):
    def window(x):
        extra, fields = on_a_machine(lambda x: 1 + x, lambda x: {TRAIN: 1 + growth * x}, 0.65)(x)
        return extra, fields | {"probe": fields["probe"] * noise.uniform(0.85, 1.15)}

    noise = random.Random(1)
    assert judged(window).verdict == verdict


@pytest.mark.parametrize(("count", "verdict"), [(30, "healthy"), (300, "other")])
def test_a_short_spell_of_stolen_time_is_only_noted(count, verdict):
    run = judged(lambda x: (0.3, {"steal": 0.3}), count=count)
    told = run.findings[0].culprit if run.findings else run.notes[0].summary
    assert run.verdict == verdict and "steal time" in told


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("drift", "verdict"), [(0.1, "other"), (0, "healthy")])
def test_a_host_that_wakes_a_waiting_job_late_neither_hides_nor_makes_a_drift(seed, drift, verdict):
    noise, stolen = random.Random(seed), [0.2]

    def window(x):
        stolen.append(min(max(stolen[-1] + noise.gauss(0, 0.025), 0), 0.4))
        late = 0.16 * stolen[-1] + noise.gauss(0, 0.005)
        sites = {TRAIN: 1, SCAN: drift * x}
        return drift * x + late, {"cpu": 0.01, "steal": stolen[-1], "sites": sites}

    assert judged(window, count=600).verdict == verdict


@pytest.mark.parametrize(
    ("seconds", "growth", "verdict"), [(20, 0.3, "healthy"), (20, 1, "other"), (90, 0.3, "other")]
)
def test_a_modest_rise_with_no_rising_share_needs_a_long_stretch(seconds, growth, verdict):
    line = timeline(on_a_machine(lambda x: 1, lambda x: {TRAIN: 1 + growth * x}))
    scale = seconds / line.windows[-1].end
    windows = [
        dataclasses.replace(s, end=s.end * scale, seconds=s.seconds * scale, cpu=s.cpu * scale)
        for s in line.windows
    ]
    assert judge("run", [dataclasses.replace(line, windows=windows)]).verdict == verdict


@pytest.mark.parametrize(("busy", "verdict"), [(1, "healthy"), (0.05, "other")])
def test_a_modest_rise_in_a_job_that_only_waits_is_not_put_down_to_the_machine(busy, verdict):
    def window(x):
        seconds = 1 + 0.32 * x
        cpu = busy * seconds
        return seconds - 1, {"cpu": cpu, "job_cpu": cpu, "sites": {TRAIN: seconds}}

    assert judged(window).verdict == verdict


def judged_long(window, **fields):
    """An hour in place of a minute, so that nothing is put down to the program's start."""
    return judge("run", [dataclasses.replace(hours(window), **fields)])


def hours(window, process=PROCESS):
    def scaled(value):
        return {key: 90 * t for key, t in value.items()} if isinstance(value, dict) else 90 * value

    line, times = timeline(window, process=process), ("end", "seconds", "cpu", "cpu_wait", "sites")
    windows = [
        dataclasses.replace(s, **{name: scaled(getattr(s, name)) for name in times})
        for s in line.windows
    ]
    return dataclasses.replace(line, windows=windows)


def at(site, seconds, *, computing=True):
    return seconds, {"cpu": 1 + seconds * computing, "sites": {TRAIN: 1, site: seconds}}


@pytest.mark.parametrize("function", ["validate_batch", "get_valid_moves", "save", "step"])
def test_the_name_of_a_function_does_not_change_the_verdict(function):
    site = SCAN._replace(function=function, hint="evaluation")
    (finding,) = judged(lambda x: at(site, 2 * x)).findings
    assert finding.culprit == str(site)


def test_a_finding_has_its_line_and_that_lines_text():
    run = judged_long(lambda x: at(SCAN, 2 * x), sources={("train.py", 20): "    m = median(all)"})
    assert dataclasses.astuple(run.findings[0].location) == (
        "train.py",
        20,
        "baseline",
        "m = median(all)",
    )


@pytest.mark.parametrize(
    ("before", "site", "verdict"),
    [(0.1, SCAN, "other"), (0, SCAN, "healthy"), (0, SCAN._replace(kind="io"), "other")],
)
def test_a_late_step_is_a_phase_only_if_new_work_begins(before, site, verdict):
    assert judged_long(lambda x: at(site, 2 if x > 0.6 else before)).verdict == verdict


def test_a_new_function_that_comes_and_goes_is_a_spell():
    (finding,) = judged_long(lambda x: at(SCAN, 2 * (0.4 < x < 0.6))).findings
    assert finding.culprit == str(SCAN) and finding.share_now == 0


def test_a_machine_that_stays_much_slower_is_a_finding():
    (finding,) = judged_long(on_a_machine(SPELLS["slow at last"], lambda x: {TRAIN: 1})).findings
    assert finding.culprit.startswith("the machine itself")


def test_a_busy_machine_does_not_hide_a_rise_in_cpu_time():
    run = judged(lambda x: (1 + 4 * x, rescan(2 * x) | {"cpu_wait": 1 + 2 * x}))
    assert run.findings[0].culprit == str(SCAN) and "contention" in run.findings[1].culprit


def test_a_wait_for_a_core_inside_a_log_call_is_logging():
    fields = {"cpu": 0.2, "cpu_wait": 0.4, "calls": {"W.add_image('a')": 0.5}}
    (finding,) = judged(lambda x: (0.5, fields)).findings
    assert (finding.cause, finding.evidence["share"]) == ("logging", 0.33)


def test_two_findings_explain_no_more_than_one_rise():
    def window(x):
        logged = 1.5 * (x > 0.3)
        return 2 * x + logged, rescan(2 * x) | {"cpu": 1 + 2 * x + logged, "calls": {"log": logged}}

    shares = [finding.evidence["explained"] for finding in judged(window).findings]
    assert len(shares) == 2 and sum(shares) <= 1.01


def test_one_method_called_on_two_lines_is_two_culprits():
    first, second = (Site("logging", "train", "train.py", n, "wandb Run.log") for n in (30, 31))
    (finding,) = judged(lambda x: (1, {"sites": {TRAIN: 1, first: 0.2, second: 0.8}})).findings
    assert (finding.culprit, finding.location.line) == (
        "wandb Run.log from train (train.py:31)",
        31,
    )


@pytest.mark.parametrize(
    ("site", "verdict"),
    [
        (SCAN._replace(kind="subprocess"), "other"),
        (SCAN._replace(for_log=True), "logging"),
        (SCAN, "healthy"),
    ],
)
def test_steady_work_is_a_finding_only_where_it_is_plainly_avoidable(site, verdict):
    assert judged(lambda x: at(site, 1)).verdict == verdict
    assert judged(lambda x: at(site, 0.05)).verdict == "healthy"


@pytest.mark.parametrize("kind", ["learner", "code"])
def test_a_training_step_on_the_line_of_a_log_call_is_not_blamed(kind):
    sites = {SCAN._replace(kind=kind, for_log=True): 0.7, SCAN._replace(function="collect"): 0.3}
    assert judged(lambda x: (0, {"sites": sites})).verdict == "healthy"


def test_a_log_line_that_may_wait_for_an_accelerator_is_not_blamed():
    snapshots = [MemorySnapshot(second, second, 1e9, cuda_bytes=1e9) for second in range(1, 40)]
    assert judged(lambda x: at(SCAN._replace(for_log=True), 1), snapshots).verdict == "healthy"


@pytest.mark.parametrize(("kind", "is_noted"), [("environment", True), ("learner", False)])
def test_idle_cores_are_noted_only_where_the_job_could_use_them(kind, is_noted):
    fields = {"cpu": 0.1, "job_cpu": 1, "cores": 12, "sites": {SCAN._replace(kind=kind): 1}}
    notes = judged(lambda x: (0, fields)).notes
    assert [note.kind for note in notes] == ["underused_cores"] * is_noted


RECEIVE = Site("waiting", "train", "train.py", 40, "recv", waits=True)
SIMULATE = Site("code", "step", "env.py", 7, "")


def worker(trainer, busy):
    """Its windows have no updates, and follow the trainer's clock."""
    windows = []
    for index, window in enumerate(trainer.windows):
        working = busy(index / len(trainer.windows))
        sites = {SIMULATE: working, RECEIVE._replace(file="env.py"): window.seconds - working}
        windows.append(Window(window.end, window.seconds, 0, 0, cpu=working, sites=sites))
    role = "environment worker"
    process = dataclasses.replace(PROCESS, worker=role, role=role)
    return Timeline("journal", windows, process=process, sources={("env.py", 7): "scan()"})


@pytest.mark.parametrize("slow_workers", [1, 2])
def test_a_wait_is_followed_into_the_workers_that_cause_it(slow_workers):
    trainer = timeline(lambda x: at(RECEIVE, 0.2 + 2 * x, computing=False))
    workers = [worker(trainer, lambda x, n=n: 0.2 + 2 * x * (n < slow_workers)) for n in range(2)]
    (finding,) = judge("run", [trainer, *workers]).findings
    assert finding.culprit == f"{SIMULATE}, in {slow_workers} of 2 environment workers"
    assert finding.location.source == "scan()"


def test_workers_that_only_idle_longer_are_not_blamed():
    trainer = timeline(lambda x: at(RECEIVE, 0.2 + 2 * x, computing=False))
    (finding,) = judge("run", [trainer, worker(trainer, lambda x: 0.2)]).findings
    assert finding.culprit == str(RECEIVE)


def test_healthy_workers_do_not_stand_for_a_main_process_with_no_updates():
    actor = timeline(steady, process=dataclasses.replace(PROCESS, worker="worker actor1"))
    run = judge("run", [Timeline("journal", [], process=PROCESS), actor])
    assert run.verdict == "too_short" and "sacred_guard.update()" in run.summary


def test_a_rank_that_steadily_holds_up_the_others_is_named():
    ranks = [
        timeline(window, process=dataclasses.replace(PROCESS, rank=rank))
        for rank, window in enumerate(
            [lambda x: at(SCAN, 1), lambda x: at(WAIT, 1, computing=False)]
        )
    ]
    assert [finding.culprit for finding in judge("run", ranks).findings] == [f"rank 0: {SCAN}"]


def attached(slower, shares, stale=0):
    history = hours(lambda x: (slower * (x > 0.5), {}), process=None).windows
    history = [Window(s.end, s.seconds, s.updates, s.steps, longest=3) for s in history]
    sites = {site: 20 * share for site, share in shares.items()}
    now = Window(history[-1].end + 20 + stale, 20, 0, 0, cpu=20, stack_samples=900, sites=sites)
    return judge("run", [Timeline("event files", history, observed=[now])])


def test_a_line_seen_from_outside_is_blamed_only_if_it_alone_can_hold_the_rise():
    run = attached(2, {SCAN: 0.66, TRAIN: 0.34})
    assert run.findings[0].culprit == str(SCAN) and "66% of a step is now in" in run.summary
    assert attached(0.4, {SCAN: 0.6, TRAIN: 0.4}).verdict == "unexplained"
    assert attached(9, {SCAN: 0.55, TRAIN: 0.45}).verdict == "unexplained"
    assert attached(0, {SCAN: 0.66, TRAIN: 0.34}).verdict == "healthy"


def test_a_job_whose_log_is_overdue_is_not_healthy():
    assert attached(0, {WAIT: 1}, stale=3_600).verdict == "too_short"
    assert attached(0, {WAIT: 1}, stale=120).verdict == "healthy"


def test_a_total_of_steps_gives_the_time_that_remains():
    assert judged_long(steady, steps_left=1_000).remaining_s == pytest.approx(900)


def test_shorter_episodes_with_a_fixed_cost_are_no_slowdown():
    def window(x):
        return -0.6 * x, {"steps": 100 - 90 * x, "cpu": 1 - 0.6 * x}

    assert judged(window).verdict == "healthy"


def test_a_much_slower_end_that_noise_may_explain_is_never_healthy():
    paces = [1, 2.5, 0.9, 3, 1.6, 1.2, 4, 3]
    assert judged(lambda x: (paces[round(8 * x)] - 1, {}), count=8).verdict == "too_short"


@pytest.mark.parametrize(("logged_every", "verdict"), [(1, "healthy"), (15, "other")])
def test_a_finer_axis_excuses_longer_updates_only_if_it_gives_a_rate(logged_every, verdict):
    def window(x):
        is_logged = round(40 * x) % logged_every == 0
        return x, rescan(x) | {"fine_steps": 5_000 * (1 + x) * logged_every * is_logged}

    assert judged(window).verdict == verdict


def test_a_short_and_noisy_drift_is_not_taken_for_settling():
    def verdict(seed):
        noise = random.Random(seed)
        return judged(
            lambda x: ((1 + 8 * x) ** 0.4 * noise.gauss(1, 0.08) - 1, {}), count=22
        ).verdict

    assert "healthy" not in set(map(verdict, range(20)))


@pytest.mark.parametrize("seed", range(20))
def test_the_few_stack_samples_that_open_a_new_phase_do_not_stand_for_the_one_before(seed):
    dice = random.Random(seed)

    def window(x):
        if x < 0.45:
            return -0.75, {"cpu": 0.25, "steps": 50, "updates": 50}
        seen = dice.choices([TRAIN, SCAN], k=1 if x < 0.52 else 12)
        sites = {site: seen.count(site) for site in seen}
        return -0.75, {"cpu": 0.25, "steps": 5, "updates": 5, "sites": sites}

    assert judged(window).verdict == "healthy"


def test_an_identity_outlasts_a_change_of_line_or_tag_but_not_of_function():
    def identity(window):
        return judged(window).findings[0].identity

    scan = identity(lambda x: at(SCAN, 2 * x))
    assert scan == identity(lambda x: at(SCAN._replace(line=21, callee="sort"), 3 * x))
    assert scan != identity(lambda x: at(SCAN._replace(function="baseline2"), 2 * x))
    steady_call = identity(lambda x: (1, {"cpu": 2, "calls": {"W.add_image('a')": 1}}))
    assert steady_call == identity(lambda x: (x, {"cpu": 1 + x, "calls": {"W.add_image('b')": x}}))


@pytest.mark.parametrize("culprit", FAULTS)
def test_a_finding_can_be_sent_to_another_process(culprit):
    finding = judged(lambda x: (1.5 * x, FAULTS[culprit][1](1.5 * x))).findings[0]
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(finding), type=Finding) == finding


@pytest.mark.parametrize(("delay", "is_blamed"), [(0, True), (1_000, False)])
def test_the_history_of_beats_speaks_only_for_the_stage_that_it_covers(delay, is_blamed):
    sacred_run("run", with_heartbeats(1, 60), 60, interval=1)
    line = check("run").runs[0].timeline
    windows = [dataclasses.replace(w, end=w.end + delay, axis="loss") for w in line.windows]
    found = judge("run", [dataclasses.replace(line, windows=windows)]).verdict
    assert (found == "logging") == is_blamed


def early_step(before, after, **fields):
    """The lines take these seconds until second 15, and those from then on."""

    def window(x):
        sites = before if x < 0.375 else after
        seconds = sum(sites.values())
        return seconds - 1, {"cpu": seconds, "sites": sites} | fields

    return judged(window)


def test_an_early_step_in_the_same_work_is_a_slowdown():
    (finding,) = early_step({TRAIN: 0.6, SCAN: 0.4}, {TRAIN: 0.6, SCAN: 2.4}).findings
    assert finding.culprit == str(SCAN)
    assert finding.evidence["onset_s"] == pytest.approx(15, abs=1)


def test_so_is_one_on_a_new_line_of_an_old_function():
    added = SCAN._replace(line=22)
    run = early_step({TRAIN: 0.6, SCAN: 0.4}, {TRAIN: 0.6, SCAN: 0.4, added: 2})
    assert run.findings[0].location.line == 22


@pytest.mark.parametrize(
    "new",
    [
        {SCAN._replace(function="learn", line=50): 2},
        {SCAN._replace(function=f"loss{n}", line=50 + n): 0.4 for n in range(5)},
        {SCAN._replace(callers=(Frame("learn", "train.py", 50),)): 2},
        {SCAN._replace(kind="learner", line=22, callee="backward"): 2},
        {SCAN._replace(kind="data", line=22, waits=True): 2},
    ],
    ids=["function", "many functions", "caller", "learning in the loop", "prefetch is used up"],
)
def test_an_early_step_with_new_work_is_a_phase(new):
    run = early_step({SCAN: 1}, {SCAN: 1, **new})
    assert run.verdict == "healthy" and run.notes[0].kind == "phase_change"


def test_an_early_step_is_taken_for_a_phase_where_no_stacks_could_show_otherwise():
    assert early_step({SCAN: 1}, {SCAN: 3}, sites={}, stack_samples=0).verdict == "healthy"


def test_a_pace_that_rises_from_the_start_and_levels_off_is_settling():
    assert judged(lambda x: at(SCAN, 0.1 + min(4 * x, 1.2))).verdict == "healthy"


def at_paces(paces):
    """A run of one update in each window."""
    ends = itertools.accumulate(paces)
    return judge("run", [Timeline("log", [Window(*each, 1, 1) for each in zip(ends, paces)])])


@pytest.mark.parametrize("spell", [(18, 30), (30, 42), (42, 54), (48, 60), (54, 57)], ids=str)
def test_a_slow_spell_does_not_make_a_short_drift_look_settled(spell):
    paces = [(0.1 + 0.01 * n) * (1.5 if n in range(*spell) else 1) for n in range(60)]
    assert at_paces(paces).findings


def test_nor_does_one_slow_update_near_its_end():
    milliseconds = [52, 81, 104, 125, 143, 301, 171, 196, 200, 220, 241, 241, 261, 258, 265]
    assert at_paces([each / 1000 for each in (*milliseconds, 533, 393, 292)]).findings


def test_a_pace_that_has_levelled_off_stays_settled_through_a_brief_spell():
    run = judged(lambda x: at(SCAN, (0.1 + min(4 * x, 1.2)) * (1.3 if 0.6 <= x < 0.7 else 1)))
    assert run.verdict == "healthy"


def test_a_first_moment_of_settling_does_not_excuse_a_later_step():
    run = judged(lambda x: at(SCAN, 0.01 if x < 0.07 else 1 if x < 0.4 else 4), count=45)
    assert run.findings[0].culprit == str(SCAN)


def in_stages(*stages):
    windows = []
    for axis, window, count in stages:
        start = windows[-1].end if windows else 0
        made = timeline(window, count=count).windows
        windows += [dataclasses.replace(each, end=start + each.end, axis=axis) for each in made]
    return judge("run", [Timeline("journal", windows, process=PROCESS)])


@pytest.mark.parametrize("later_seconds", [120, 600])
@pytest.mark.parametrize("growth", [0, 2])
def test_a_stage_before_the_longest_is_judged(growth, later_seconds):
    run = in_stages(
        ("W: pretrain", lambda x: at(SCAN, growth * x), 30), ("W: tune", steady, later_seconds)
    )
    assert [finding.culprit for finding in run.findings] == [str(SCAN)] * bool(growth)
    assert ("stage of the run is over" in run.summary) == bool(growth)


def test_a_bar_that_loads_ever_larger_files_before_training_is_no_stage():
    loading = ("progress_bar: files", lambda x: at(SCAN, 2 * x), 30)
    assert in_stages(loading, ("optimizer: step", steady, 120)).verdict == "healthy"


def waiting_for_threads(seconds, awaited, *, computing=False):
    def window(x):
        extra, fields = at(RECEIVE, seconds(x), computing=False)
        threads = {"user_threads": {"serve (train.py)": extra}} if computing else {}
        return extra, fields | threads | {"awaited_sites": awaited}

    return judged(window)


@pytest.mark.parametrize("computing", [False, True])
def test_a_wait_is_followed_into_the_thread_that_causes_it(computing):
    run = waiting_for_threads(lambda x: 0.2 + 2 * x, {SIMULATE: 1}, computing=computing)
    (finding,) = run.findings
    assert (finding.culprit, finding.location.line) == (f"{SIMULATE}, on another thread", 7)
    assert waiting_for_threads(lambda x: 2, {SIMULATE: 1}, computing=computing).verdict == "healthy"


@pytest.mark.parametrize("awaited", [{SIMULATE: 1, SCAN: 1}, {RECEIVE: 9, SIMULATE: 1}])
def test_the_wait_itself_is_named_if_no_one_thread_holds_it(awaited):
    (finding,) = waiting_for_threads(lambda x: 0.2 + 2 * x, awaited).findings
    assert finding.culprit == str(RECEIVE)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("rest_grows", "verdict"), [(True, "unexplained"), (False, "other")])
def test_a_line_is_not_blamed_for_being_called_more_often(waits, rest_grows, verdict):
    def window(x):
        sites = {SIMULATE: 0.85 * (1 + 4 * x), TRAIN: 0.15 * (1 + 4 * x * rest_grows)}
        seconds = sum(sites.values())
        return seconds - 1, {"cpu": sites[TRAIN] if waits else seconds, "sites": sites}

    run = judged(window)
    assert run.verdict == verdict and ("episodes lengthen" in run.summary) == rest_grows


@pytest.mark.parametrize(("used", "is_named"), [(0.06, False), (0.8, True)])
def test_a_process_is_named_as_the_rival_only_if_it_ran_for_long_enough(used, is_named):
    (finding,) = judged(lambda x: (1, {"cpu_wait": 1, "rivals": {"pid 2, kworker": used}})).findings
    assert "contention" in finding.culprit and ("kworker" in finding.culprit) == is_named


def test_logging_seen_from_outside_may_have_two_faults_in_its_history():
    def window(x):
        value = SCAN._replace(for_log=True)
        return 2, {"cpu": 3, "calls": {"W.add_image('a')": 1}, "sites": {TRAIN: 1, value: 1}}

    past, write = timeline(window), Site("logging", "train", "train.py", 30, "W.add_image")
    now = Window(140, 20, 0, 0, cpu=20, stack_samples=900, sites={TRAIN: 10, write: 10})
    run = judge("run", [dataclasses.replace(past, observed=[now])])
    assert [finding.cause for finding in run.findings] == ["logging", "logging"]


@pytest.mark.parametrize("seed", range(5))
def test_lines_of_a_large_model_that_no_sample_had_met_are_not_new_work(seed):
    dice = random.Random(seed)
    layers = [TRAIN._replace(function=f"layer{n}", line=n) for n in range(150)]

    def window(x):
        seconds, seen = 1 if x < 0.375 else 3, dice.choices(layers, k=8)
        sites = {site: seconds * seen.count(site) / 8 for site in seen}
        return seconds - 1, {"cpu": seconds, "sites": sites, "stack_samples": 8}

    assert judged(window).verdict == "unexplained"


@pytest.mark.parametrize("growth", [0, 3])
def test_a_thread_that_comes_to_fill_a_waiting_loop_is_named(growth):
    dice = random.Random(1)

    def window(x):
        needed = 0.3 + growth * x
        seconds = max(1, needed)
        used = {"feed (train.py)": needed * dice.choice([0.75, 1, 1])}
        return seconds - 1, {"cpu": 0.01, "user_threads": used}

    culprits = [finding.culprit for finding in judged(window).findings]
    assert ["feed (train.py)" in culprit for culprit in culprits] == [True] * bool(growth)
