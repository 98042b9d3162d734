"""Verdicts from made-up measurements, so that no clock is involved. Each fault has its twin."""

import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sacred_guard import journal
from sacred_guard.diagnosis import diagnose
from sacred_guard.model import OWN_THREADS, Holder, Process, Reading, Sample, Site, Timeline
from sacred_guard.monitor.live import LiveWarning
from sacred_guard.monitor.tally import Tally

PROCESS = Process("job", "host", 1, 0.0)
TRAIN = Site("learner", "train", "train.py", 10, "backward")
SCAN = Site("code", "baseline", "train.py", 20, "median")
WAIT = Site("communication", "train", "train.py", 12, "all_reduce")
BEAT = "FileStorageObserver rewrites info.json"


def timeline(window, readings=(), process=PROCESS, count=60):
    """`window(x)` gives the seconds added to a second of work, and more fields, at progress x."""
    samples, end = [], 0
    for index in range(count):
        extra, fields = window(index / count)
        end += 1 + extra
        usual = {"updates": 100, "steps": 100, "cpu": 1, "cpu_wait": 0, "probe": 1e-4}
        usual |= {"sites": {TRAIN: 1}, "stack_samples": 40}
        samples.append(Sample(end=end, seconds=1 + extra, **usual | fields))
    return Timeline("journal", samples, readings, process)


def judged(*args, **kwargs):
    return diagnose("run", [timeline(*args, **kwargs)])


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
        (lambda x: (2 * (x > 0.3), {}), "phase_change"),
        (lambda x: (3 * (x < 0.2), {}), "phase_change"),
        (lambda x: (2 * x, {"steps": 100 + 200 * x}), "phase_change"),
        (lambda x: (x, {"cpu": 1 + x, "probe": 1e-4 * (1 + x)}), "machine_speed"),
        (lambda x: (90, {"longest": 90}) if x == 0.9 else (0, {}), "pause"),
        (lambda x: (0, {"job_cpu": 1, "cores": 12}), "underused_cores"),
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


@settings(max_examples=60)
@given(st.integers(), st.floats(0, 0.3))
def test_noise_is_no_trend(seed, spread):
    noise = random.Random(seed)
    assert judged(lambda x: (noise.lognormvariate(0, spread) - 1, {})).verdict == "healthy"


def test_too_little_data_says_how_much_is_needed():
    run = judged(steady, count=2)
    assert run.verdict == "too_short" and "at least 20 updates and 3 s" in run.summary


def readings(items, *, named=True, reserved=True, **holder):
    return [
        Reading(
            at=at,
            updates=100 * at,
            rss_bytes=1e8 + 1e4 * items(at),
            reserved_bytes=1e9 + 1e4 * items(at) * reserved,
            python_blocks=1e5,
            free_bytes=1e9,
            holders=(Holder("Agent.frames", "list", items(at), item_bytes=1e4, **holder),) * named,
        )
        for at in range(1, 61)
    ]


def test_a_leak_has_a_rate_an_owner_and_a_deadline():
    (finding,) = judged(steady, readings(lambda at: 200 * at)).findings
    assert finding.culprit == "Agent.frames (list), +2 items and 20 kB an update"
    assert (finding.cause, finding.evidence["seconds_left"]) == ("other", 500)
    assert judged(steady, readings(lambda at: 200 * at, logger=True)).verdict == "logging"
    assert (
        "native" in judged(steady, readings(lambda at: 200 * at, named=False)).findings[0].culprit
    )


@pytest.mark.parametrize(
    "bounded",
    [
        readings(lambda at: 200 * at, limit=10**6),
        readings(lambda at: 200 * min(at, 30)),
        readings(lambda at: 200 * (at % 13)),
        readings(lambda at: 200 * at, named=False, reserved=False),
    ],
)
def test_growth_with_an_end_is_healthy(bounded):
    run = judged(steady, bounded)
    assert run.verdict == "healthy" and run.notes[0].kind == "bounded_growth"


def test_the_rank_at_fault_is_named_whatever_the_hosts_clocks_say():
    waiting = timeline(
        lambda x: (x, {"sites": {TRAIN: 1, WAIT: x}}), process=Process("job", "b", 1, -9e8, rank=1)
    )
    slow = timeline(lambda x: (x, rescan(x)), process=Process("job", "a", 1, 9e8, rank=0))
    run = diagnose("run", [waiting, slow])
    assert [finding.culprit for finding in run.findings] == [f"rank 0: {SCAN}"]
    assert "rank 1 only waited" in run.notes[-1].summary


@pytest.mark.parametrize(("strength", "warnings"), [(3, 1), (0.03, 0)])
def test_a_clear_finding_is_warned_of_in_bounded_memory(caplog, strength, warnings):
    live = LiveWarning(PROCESS)
    for sample in timeline(lambda x: (strength * x, heartbeat(strength * x)), count=600).samples:
        if not live.warned:
            live.add(sample, None)
    assert caplog.text.count(BEAT) == warnings and len(live._samples) <= 100


def test_a_week_of_crowded_windows_fits_in_50_mb():
    tally = Tally(seconds=600, updates=1, steps=1)
    for number in range(500):
        tally.calls[f"SummaryWriter.add_scalar('{number:060}')"] = 0.123456
        site = Site("code", f"function_{number:020}", "some_module.py", number, "Module.forward")
        tally.sites[site] = tally.stall_sites[site] = 0.123456
    holders = (
        Holder("a" * 40, "list", 1e6, item_bytes=8.5, chain="b" * 80, used_by="c" * 200),
    ) * 12
    records = Sample(end=1, **tally.totals()), Reading(1, 1, 1e9, 1e9, 1e6, holders=holders)
    assert 4_000 * sum(len(journal.encode(record)) for record in records) < 50e6


def test_growth_seen_only_twice_is_not_said_to_have_stopped():
    named, unnamed = (readings(lambda at: 5 * at, named=named) for named in (True, False))
    run = judged(steady, [named[0], *unnamed[1:-1], named[-1]])
    assert run.verdict == "healthy" and "bounded_growth" not in {note.kind for note in run.notes}


def test_one_jump_in_memory_with_the_allocators_ups_and_downs_is_no_leak():
    def jump(at):
        return 2500 * (at > 25) + 400 * (at > 40) + 400 * (at > 55) - 500 * (at % 7 == 3)

    assert judged(steady, readings(jump, named=False)).verdict == "healthy"
    leak = readings(lambda at: jump(at) + 100 * at, named=False)
    assert "native" in judged(steady, leak).findings[0].culprit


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
    assert finding.evidence["early_ms"] > finding.evidence["late_ms"]
    assert "at equal machine speed" in finding.summary and finding.evidence["explained"] > 0.9


def plain_line(t):
    return t, {"cpu": 1 + t, "sites": {TRAIN: 1, SCAN._replace(callee=""): t}}


@pytest.mark.parametrize(("line", "is_named"), [(20, True), (19, True), (5, False)])
def test_a_slow_line_is_linked_to_the_container_that_it_mentions(line, is_named):
    growth = readings(lambda at: at, used_by=f"baseline baseline:{line}")
    (finding,) = judged(plain_line, growth).findings
    assert finding.culprit.startswith("baseline (train.py:20)")
    assert ("Agent.frames" in finding.culprit, "Agent.frames" in finding.summary) == (
        is_named,
        not is_named,
    )


@pytest.mark.parametrize(("limit", "verdict"), [(None, "other"), (1_000, "healthy")])
def test_a_rise_has_not_ended_while_its_container_keeps_growing(limit, verdict):
    growth = readings(lambda at: at, used_by="baseline", limit=limit)
    assert judged(lambda x: plain_line(min(2 * x, 0.9)), growth).verdict == verdict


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


@pytest.mark.parametrize(("full_at", "verdict"), [(60, "other"), (42, "healthy")])
def test_a_container_seen_twice_leaks_if_memory_goes_on_rising(full_at, verdict):
    named, unnamed = (readings(lambda at: 200 * min(at, full_at), named=n) for n in (True, False))
    run = judged(steady, [named[at] if at in (20, 40) else unnamed[at] for at in range(60)])
    assert run.verdict == verdict and all("Agent.frames" in f.culprit for f in run.findings)


@pytest.mark.parametrize(("last_cost", "verdict"), [(0.26, "logging"), (0.12, "healthy")])
def test_a_machine_that_speeds_up_does_not_hide_a_loggers_rising_share(last_cost, verdict):
    def window(x):
        work = 1.3 - 0.3 * x
        cost = last_cost * x * work
        return work + cost - 1, {"cpu": work + cost, "calls": {"W.add_image('a')": cost}}

    run = judged(window)
    assert run.verdict == verdict and all("At first" in f.summary for f in run.findings)


@pytest.mark.parametrize("growth", [0.6, 0])
def test_a_rival_that_leaves_does_not_hide_a_slowdown(growth):
    def window(x):
        wait = 0.7 * (x < 0.4)
        return growth * x + wait, rescan(growth * x) | {"cpu_wait": wait}

    assert (str(SCAN) in [f.culprit for f in judged(window).findings]) == bool(growth)


@pytest.mark.parametrize("threads", [{"prefetch (data.py)": 0.01}, {}])
def test_unowned_memory_names_a_thread_that_may_hold_it(threads):
    leak = readings(lambda at: 200 * at, named=False)
    (finding,) = judged(lambda x: (0, {"user_threads": threads}), leak).findings
    assert ("prefetch (data.py)" in finding.summary) == bool(threads)


@pytest.mark.parametrize(("rate", "verdict"), [(100, "other"), (0, "healthy")])
def test_a_temporary_copy_neither_hides_a_leak_nor_is_one(rate, verdict):
    spiky = readings(lambda at: rate * at + 9_000 * (at == 45), named=False)
    assert judged(steady, spiky).verdict == verdict


@pytest.mark.parametrize(("growth", "verdict"), [(0, "healthy"), (1, "other")])
def test_a_machine_that_slows_smoothly_is_not_taken_for_the_program(growth, verdict):
    def window(x):
        extra, fields = on_a_machine(lambda x: 1 + x, lambda x: {TRAIN: 1 + growth * x}, 0.65)(x)
        return extra, fields | {"probe": fields["probe"] * noise.uniform(0.85, 1.15)}

    noise = random.Random(1)
    assert judged(window).verdict == verdict


@pytest.mark.parametrize(("named", "verdict"), [(False, "logging"), (True, "other")])
def test_memory_with_no_holder_ranks_below_a_slowing_logger(named, verdict):
    leak = readings(lambda at: 900 * at, named=named)
    run = judged(lambda x: (0.5 * x, heartbeat(0.5 * x)), leak)
    assert run.verdict == verdict and len(run.findings) == 2


@pytest.mark.parametrize(("count", "verdict"), [(30, "healthy"), (300, "other")])
def test_a_short_spell_of_stolen_time_is_only_noted(count, verdict):
    run = judged(lambda x: (0.3, {"steal": 0.3}), count=count)
    told = run.findings[0].culprit if run.findings else run.notes[0].summary
    assert run.verdict == verdict and "steal time" in told


@pytest.mark.parametrize(("rate", "verdict"), [(0, "healthy"), (60, "other")])
def test_a_new_phase_whose_temporaries_some_readings_catch_is_no_leak(rate, verdict):
    def items(at):
        return rate * at + 2000 * (at > 30) + 1200 * (at > 42) + 300 * (at > 55)

    assert judged(steady, readings(items, named=False)).verdict == verdict


@pytest.mark.parametrize(
    ("seconds", "growth", "verdict"), [(6, 0.6, "healthy"), (6, 1.5, "other"), (60, 0.6, "other")]
)
def test_a_modest_rise_with_no_rising_share_needs_a_long_stretch(seconds, growth, verdict):
    line = timeline(on_a_machine(lambda x: 1, lambda x: {TRAIN: 1 + growth * x}))
    scale = seconds / line.samples[-1].end
    samples = [
        dataclasses.replace(s, end=s.end * scale, seconds=s.seconds * scale, cpu=s.cpu * scale)
        for s in line.samples
    ]
    assert diagnose("run", [dataclasses.replace(line, samples=samples)]).verdict == verdict


@pytest.mark.parametrize(("items_a_second", "verdict"), [(50, "healthy"), (500, "other")])
def test_few_readings_need_a_larger_rise_of_memory_with_no_owner(items_a_second, verdict):
    few = readings(lambda at: items_a_second * at, named=False)[::8]
    assert judged(steady, few).verdict == verdict
