"""Verdicts on simulated snapshots of memory, from 20 seconds to 30 days."""

import dataclasses

import numpy as np
import pytest
from support.memory_runs import DAY, GB, HOUR, MB, UPDATES_A_SECOND, Run, healthy

from sacred_guard.diagnosis.growth.job import judge_growth
from sacred_guard.diagnosis.growth.links import container_behind, without
from sacred_guard.model import Holder, MemorySnapshot, Site, Window
from sacred_guard.model.recorded.memory import Children, Lines
from sacred_guard.report.wording import growth as growth_wording


def findings(*timelines, **horizons):
    return [growth_wording.finding(each) for each in judge_growth(timelines, **horizons).faults]


def note_kinds(*timelines):
    return [note.kind for note in growth_wording.notes(judge_growth(timelines))]


def with_snapshots(timeline, change):
    snapshots = [dataclasses.replace(each, **change(each)) for each in timeline.snapshots]
    return dataclasses.replace(timeline, snapshots=snapshots)


def test_healthy_runs_raise_no_alarm():
    assert [seed for seed in range(5_000, 5_150) if findings(healthy(seed).timeline())] == []


@pytest.mark.parametrize("name", ["Agent.frames", None])
@pytest.mark.parametrize(
    ("seconds", "a_day", "onset"),
    [
        (20, 5_000 * GB, 0),
        (HOUR, 50 * GB, 0),
        (DAY, 180 * GB, 20 * HOUR),
        (7 * DAY, 5 * GB, 0),
        (7 * DAY, 100 * GB, 6.5 * DAY),
        (30 * DAY, 2 * GB, 0),
    ],
)
def test_a_leak_is_found_with_its_onset_and_its_end(seconds, a_day, onset, name):
    (found,) = findings(Run(seconds).noisy().leaking(a_day, onset, name=name).timeline())
    full_in_s, (soonest, latest) = 24 * GB / a_day * DAY, found.evidence["full_in_range_s"]
    assert found.cause == "other" and (name or "native memory") in found.culprit
    assert found.evidence["onset_s"] == pytest.approx(onset, abs=0.05 * seconds)
    assert found.evidence["full_in_s"] == pytest.approx(full_in_s, rel=0.2)
    assert soonest <= full_in_s <= latest


def test_a_finding_gives_the_line_and_the_released_evidence():
    (found,) = findings(Run(600).leaking(86.4 * GB, chain="agent.frames").timeline())
    assert found.culprit == "Agent.frames (list), +1 item and 100 kB a step"
    assert (found.location.line, found.location.source) == (7, "keep(frame)")
    evidence = {key: found.evidence[key] for key in ("unit", "chain", "held_by")}
    assert evidence == {"unit": "items", "chain": "agent.frames", "held_by": "user"}
    numbers = [found.evidence[key] for key in ("per_update", "bytes_per_update", "seconds_left")]
    assert numbers == pytest.approx([1, 100e3, 24_000], rel=0.01)


@pytest.mark.parametrize(
    ("a_day", "free", "horizons", "is_fault"),
    [
        (5 * GB, 24 * GB, {}, True),
        (5 * GB, 200 * GB, {}, True),
        (110 * MB, 200 * GB, {}, False),
        (110 * MB, 2 * GB, {}, True),
        (5 * GB, 24 * GB, {"horizon": 2 * HOUR}, False),
        (110 * MB, 24 * GB, {"horizon": 40 * DAY}, True),
        (5 * GB, 24 * GB, {"planned": 2 * HOUR}, False),
        (500 * GB, 24 * GB, {"planned": 60}, True),
    ],
)
def test_growth_is_set_against_what_is_left_and_the_horizon(a_day, free, horizons, is_fault):
    timeline = Run(2 * HOUR, free=free).leaking(a_day).timeline()
    assert bool(findings(timeline, **horizons)) == is_fault


def test_a_short_run_is_not_projected_over_a_week():
    timeline = Run(20).leaking(5 * GB).timeline()
    assert not findings(timeline) and note_kinds(timeline) == ["small_growth"]


@pytest.mark.parametrize("seconds", [30, HOUR, 9 * DAY])
def test_a_larger_leak_is_never_found_less(seconds):
    rates = np.geomspace(10 * MB, 10_000 * GB, 13)
    found = [bool(findings(Run(seconds, 3).noisy().leaking(rate).timeline())) for rate in rates]
    assert found == sorted(found) and found[-1] and not found[0]


def test_a_leak_under_a_buffer_that_empties_is_found():
    run = Run(DAY).cycling(4 * GB, 300, name=None).leaking(20 * GB, name=None)
    (found,) = findings(run.timeline())
    assert found.evidence["bytes_per_second"] * DAY == pytest.approx(20 * GB, rel=0.2)


def test_a_leak_that_comes_once_an_epoch_is_found():
    run = Run(DAY)
    (found,) = findings(run.holding(run.times // (2 * HOUR), GB).timeline())
    assert found.evidence["full_in_s"] == pytest.approx(2 * DAY, rel=0.2)


@pytest.mark.parametrize(
    "run",
    [
        Run(600).leaking(100 * GB, limit=60_000),
        Run(600).preallocated(GB),
        Run(600).cycling(GB, 5),
        Run(600).leaking(100 * GB, until=520),
    ],
    ids=["bounded", "preallocated", "emptied", "stopped"],
)
def test_growth_with_an_end_is_a_note(run):
    assert not findings(run.timeline()) and note_kinds(run.timeline()) == ["bounded_growth"]


def test_a_buffer_whose_bound_does_not_fit_is_a_fault():
    (found,) = findings(Run(600).leaking(100 * GB, limit=1e6).timeline())
    assert found.advice.startswith("Lower the bound of `Agent.frames`")


def test_like_workers_make_one_finding_and_one_forecast():
    workers = [Run(600).leaking(20 * GB).timeline("environment worker", pid) for pid in (2, 3)]
    (found,) = findings(Run(600).timeline(), *workers, Run(600).timeline("environment worker", 4))
    assert found.culprit.startswith("Agent.frames (list), in 2 of 3 environment workers")
    assert found.evidence["full_in_s"] == pytest.approx(0.6 * DAY, rel=0.02)


def test_workers_that_are_harmless_alone_are_a_fault_together():
    workers = [Run(600).leaking(100 * MB).timeline("worker", pid) for pid in range(2, 10)]
    assert findings(Run(600).timeline(), *workers) and not findings(Run(600).timeline(), workers[0])


def test_ranks_on_other_machines_do_not_add_up():
    ranks = [Run(600).leaking(24 * GB).timeline(rank=rank) for rank in range(2)]
    ranks[1] = dataclasses.replace(
        ranks[1], process=dataclasses.replace(ranks[1].process, host="b")
    )
    (found,) = findings(*ranks)
    assert "in 2 of 2 ranks" in found.culprit
    assert found.evidence["full_in_s"] == pytest.approx(DAY, rel=0.02)


def test_a_child_is_judged_from_outside_only_if_it_has_no_timeline():
    def children(snapshot):
        return {"children": (Children("ffmpeg", (2,), GB + MB * snapshot.at, None, 0.5 * GB),)}

    lead = with_snapshots(Run(600).timeline(), children)
    (outside,) = findings(lead)
    (inside,) = findings(lead, Run(600).leaking(86.4 * GB).timeline("worker", 2))
    assert "child process ffmpeg" in outside.culprit and "Agent.frames" in inside.culprit
    assert outside.evidence["full_in_s"] == pytest.approx(inside.evidence["full_in_s"], rel=0.02)
    job = growth_wording.tracks(judge_growth([lead]))[0]
    assert job.points[0][1] == pytest.approx(1.5 * GB, rel=0.01) and job.blamed and job.forecast


def test_holders_never_claim_more_than_the_process_gained():
    run = Run(600).leaking(100 * GB)
    run.holders.append(("Agent.index", *run.holders[0][1:]))  # It holds the same items.
    found = findings(run.timeline())
    assert len(found) == 2
    assert sum(each.evidence["bytes_gained"] for each in found) <= run.resident[-1]
    assert sum(each.evidence["bytes_per_second"] for each in found) * DAY <= 101 * GB


def test_a_holder_that_the_process_does_not_bear_out_is_no_fault():
    run = Run(600).leaking(100 * GB)
    assert not findings(run.add(-run.resident).timeline())


def test_memory_that_the_allocator_keeps_is_told_from_what_objects_hold():
    run = Run(600)
    run.holding(run.times, 600, "scores")
    run.unused = MB * run.times
    timeline = run.add(run.unused).timeline()
    (found,) = findings(timeline)
    assert found.culprit.startswith("freed memory that the allocator keeps, pinned by scores")
    assert found.evidence["held_by"] == "allocator" and note_kinds(timeline) == []


@pytest.mark.parametrize(("items", "is_fault"), [(1e6, True), (1e3, False)])
def test_copied_pages_count_only_where_the_workers_data_accounts_for_them(items, is_fault):
    data = Holder("Scenes.rows", "list", items, item_bytes=500, traits=("inherited",))

    def copying(snapshot):
        return {"inherited_bytes": 0.9 * GB - min(snapshot.at, 3) * 30 * MB, "holders": (data,)}

    workers = [with_snapshots(Run(30).timeline("worker", pid), copying) for pid in (2, 3)]
    found = findings(Run(30).timeline(), *workers)
    assert ["copy-on-write of Scenes.rows" in each.culprit for each in found] == [True] * is_fault


def test_a_worker_forked_again_from_a_growing_parent_does_not_leak():
    worker = Run(600).leaking(100 * GB, name=None).timeline("worker", 2)
    worker = with_snapshots(worker, lambda snapshot: {"inherited_bytes": snapshot.rss_bytes - MB})
    assert not findings(Run(600).timeline(), worker)


@pytest.mark.parametrize(("a_second", "is_fault"), [(1, True), (1e-5, False)])
def test_descriptors_are_set_against_their_limit(a_second, is_fault):
    run = Run(20 * DAY if a_second < 1 else 600)
    details = {"type": "resource", "unit": "descriptors", "limit": 4_096}
    found = findings(run.holding(10 + a_second * run.times, 0, "open files", **details).timeline())
    assert [each.evidence["full_in_s"] for each in found] == [pytest.approx(3_490, 0.02)] * is_fault


def test_cuda_memory_has_its_own_limit():
    def cuda(snapshot):
        return {"cuda_bytes": GB + MB * snapshot.at, "cuda_free_bytes": 8 * GB - MB * snapshot.at}

    (found,) = findings(with_snapshots(Run(600).timeline(), cuda))
    assert found.culprit.startswith("CUDA memory") and "CUDA" in found.summary
    assert found.evidence["full_in_s"] == pytest.approx(7_400, rel=0.02)


def test_a_trackers_snapshots_show_a_leak_and_not_its_cause():
    snapshots = [
        MemorySnapshot(at, 0, GB + MB * at, free_bytes=20 * GB) for at in range(0, 900, 30)
    ]
    (found,) = findings(dataclasses.replace(Run(9).timeline(), snapshots=snapshots, process=None))
    assert found.cause == "unexplained" and "+60 MB a minute" in found.culprit


@pytest.mark.parametrize("keeps", [True, False])
def test_what_each_trial_leaves_behind_is_found(keeps):
    def trials(snapshot):
        trial = int(np.searchsorted([10, 15, 40, 50], snapshot.at))
        best = Holder("best", "list", trial * keeps, item_bytes=100 * MB)
        larger_model = 100 * MB * trial
        return {"trial": trial, "rss_bytes": GB + larger_model, "holders": (best,)}

    found = findings(with_snapshots(Run(60).timeline(), trials))
    assert [each.culprit for each in found] == ["best (list), +1 item and 100 MB a trial"] * keeps


def test_memory_that_is_freed_after_the_last_update_is_still_a_leak():
    run = Run(60).leaking(500 * GB, name=None)
    timeline = run.add(-run.resident * (run.times > 50)).timeline()
    assert findings(dataclasses.replace(timeline, windows=[Window(50, 50, 2, 2)]))


def test_healthy_states_a_bound_that_is_true():
    growth = judge_growth([Run(DAY, free=200 * GB).leaking(110 * MB).timeline()])
    assert growth_wording.ruled_out(growth, 86_400) == "Under 200 MB of memory leaked, if any."
    assert growth_wording.ruled_out(judge_growth([Run(2).timeline()]), 2) == ""


def test_a_slowdown_names_only_a_container_that_it_goes_through_and_that_is_then_not_harmless():
    hooks = {"name": "net._forward_hooks", "used_at": (Lines("train.py", 20, 21),)}
    run = Run(60)
    timeline = run.holding(UPDATES_A_SECOND * run.times, 100, **hooks).timeline()
    growth = judge_growth([timeline])
    behind = [
        container_behind(growth, timeline, Site("code", "step", "train.py", line, "forward"))
        for line in (21, 22)
    ]
    assert behind[0].holder.name == "net._forward_hooks" and behind[1] is None
    assert growth_wording.notes(growth) and not growth_wording.notes(without(growth, behind[:1]))


@pytest.mark.parametrize(("seconds", "is_fault"), [(14, False), (60, True)])
def test_growth_that_is_still_within_the_noise_is_not_projected_far(seconds, is_fault):
    timeline = Run(seconds).leaking(22 * GB).timeline()
    assert bool(findings(timeline)) is is_fault
    assert is_fault or note_kinds(timeline) == ["small_growth"]


def test_a_leak_keeps_its_identity_and_two_holders_have_two():
    def identities(seconds):
        run = Run(seconds).leaking(100 * GB, name="buffer1").leaking(90 * GB, name="buffer2")
        return {each.identity for each in findings(run.timeline())}

    assert len(identities(300)) == 2 and identities(300) == identities(900)


def drawing(run, keys, draws_a_second=150):
    """The length of a cache of keys that are drawn at random."""
    drawn = run.random.integers(keys, size=int(draws_a_second * run.seconds))
    return np.array([len(set(drawn[: int(draws_a_second * at)])) for at in run.times])


@pytest.mark.parametrize("keys", [1_200, 2_500, 4_000])
def test_a_cache_that_is_levelling_off_is_a_note_with_what_it_still_needs(keys):
    run = Run(25)
    timeline = run.holding(lengths := drawing(run, keys), 120e3, "LOADED", type="dict").timeline()
    (harmless,) = judge_growth([timeline]).harmless
    assert not findings(timeline) and note_kinds(timeline) == ["bounded_growth"]
    assert 0.5 < harmless.source.room / ((keys - lengths[-1]) * 120e3) < 5


def test_a_cache_that_levels_off_beyond_the_free_memory_is_a_fault():
    run = Run(25, free=2 * GB)
    assert findings(run.holding(drawing(run, 4_000), 5 * MB, "LOADED", type="dict").timeline())


@pytest.mark.parametrize("power", [0.3, 0.5, 0.8])
def test_a_table_that_grows_ever_more_slowly_without_an_end_is_a_fault(power):
    run = Run(HOUR)
    assert findings(run.holding(1_000 * run.times**power, 100e3, "seen", type="dict").timeline())


@pytest.mark.parametrize("is_by_update", [True, False])
def test_a_steady_leak_does_not_level_off_because_the_pace_changes(is_by_update):
    run = Run(60)
    slowing, quickening = -1_000 * np.expm1(-run.times / 50), 100 * np.expm1(run.times / 25)
    updates = dict(zip(run.times, slowing if is_by_update else quickening))
    timeline = run.holding(slowing if is_by_update else 10 * run.times, MB).timeline()
    assert findings(with_snapshots(timeline, lambda snapshot: {"updates": updates[snapshot.at]}))


def test_a_bound_that_can_never_be_reached_excuses_no_leak():
    assert findings(Run(2 * HOUR).leaking(2 * GB, limit=1e9).timeline())


@pytest.mark.parametrize("logger", [True, False])
def test_small_tensors_that_pin_freed_memory_are_named(logger):
    run = Run(600)
    run.holding(run.times, 512, "run.info['loss']", traits=("tensors",), logger=logger)
    run.unused = MB * run.times
    (found,) = findings(run.add(run.unused).timeline())
    assert "run.info['loss']" in found.culprit and found.location.line == 7
    assert (found.cause == "logging") == logger == ("allocator" not in found.culprit)
    assert ".item()" in found.advice


@pytest.mark.parametrize("a_second", [0.005, 10])
def test_the_objects_of_leaked_threads_are_told_of_with_those_threads(a_second):
    run = Run(HOUR)
    count = 5 + a_second * run.times
    run.holding(count, 0, "threads", type="resource", unit="threads", limit=90_000)
    run.holding(4 * count, 0, "Condition", type="type", unit="objects")
    (found,) = findings(run.add(MB * run.times).timeline())
    assert found.culprit.startswith("threads started in step (train.py:7)")
    assert "join()" in found.advice
