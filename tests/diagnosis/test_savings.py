"""Savings and phases, from made-up steady runs whose step is known exactly."""

import dataclasses

import pytest

from sacred_guard.api.judging import judge
from sacred_guard.api.reports import Report
from sacred_guard.model import Finding, Process, Site, Timeline, Window
from sacred_guard.model.recorded.library_use import LibraryUse
from sacred_guard.model.recorded.places import Frame, Purpose
from sacred_guard.model.recorded.setup import Setup
from sacred_guard.report.views import as_json, brief, html

CALL, TEST = Frame("main", "train.py", 31), Frame("main", "train.py", 30)
SOURCES = {("train.py", 30): "if step % 5 == 0:", ("train.py", 31): "    probe()"}


def site(line, activity, mechanism="", *, kind="learner", waits=False, **more):
    purpose = Purpose(activity, mechanism, **more)
    return Site(kind, "main", "train.py", line, "", waits=waits, purpose=purpose)


FORWARD, BACKWARD = site(10, "forward"), site(11, "backward")
FETCH = site(20, "data", "loading_here", kind="data")
AWAIT = site(20, "data", "awaiting_batch", kind="data", waits=True)
START = site(20, "data", "starting_workers", kind="data", waits=True)
ENVIRONMENTS = site(21, "environment", "dummy_vec_env", kind="environment")
PROBE = site(40, "forward", entry=CALL, routine="probe", condition=TEST, no_grad=True)
SAVE = site(50, "checkpoint", kind="io")


def steady(costs, *, waiting=0.0, cores=8, helpers=0.0, threads=1, until=60, fields=(), **use):
    """A minute of 50 steps a second. `costs` are shares, and the model takes the rest."""
    framework = next(iter(costs), FORWARD).purpose.framework
    model = [each._replace(purpose=each.purpose._replace(framework=framework)) for each in MODEL]

    def window(end):
        present = costs if end <= until else {}
        sites = dict.fromkeys(model, (1 - sum(present.values())) / 2) | present
        times = {"cpu": 1 - waiting, "cpu_wait": 0, "job_cpu": 1 - waiting + helpers}
        measured = times | {"cores": cores, "stack_samples": 10} | dict(fields)
        return Window(end, 1, 50, 50, longest=0.03, sites=sites, **measured)

    return Timeline(
        "journal",
        [window(end) for end in range(1, 61)],
        process=Process("job", "host", 1, 0),
        sources=SOURCES,
        setup=Setup(threads={"torch": threads}),
        library_use=LibraryUse(**use),
    )


MODEL = (FORWARD, BACKWARD)


def savings(*timelines):
    return judge("run", timelines).savings


def test_a_lean_run_has_phases_and_no_saving():
    run = judge("run", [steady({FETCH: 0.04, SAVE: 0.02})])
    shares = {"forward": 0.47, "backward": 0.47, "data": 0.04, "checkpoint": 0.02}
    assert as_json.run_data(run)["phases"] == shares and not run.savings
    assert "Nothing worth acting on" in run.summary


@pytest.mark.parametrize(
    "run, workers, speed_up",
    [
        ({"cores": 8}, 4, 5),  # The model's 20%. Warm caches make up for the handover.
        ({"cores": 2}, 2, 1.9),  # All the computing, on two cores.
        ({"cores": 2, "waiting": 0.8}, 4, 5),  # Workers that wait need no core.
        ({"cores": 8, "fields": {"rivals": {"another job": 6}}}, 2, 1.9),
    ],
)
def test_workers_gain_what_the_free_cores_allow(run, workers, speed_up):
    (saving,) = savings(steady({FETCH: 0.8}, **run))
    assert f"num_workers={workers}," in saving.advice
    assert saving.speed_up == pytest.approx(speed_up, abs=0.01)


@pytest.mark.parametrize(
    "steps, left",
    [
        (200, 0.4 - 0.1 + 0.2),  # A quarter of the model's 2 ms is saved, and a batch costs 1 ms.
        (10, 0.4 - 0.01 + 0.01),  # Of its 40 ms, only 1 ms is saved.
    ],
)
def test_workers_also_keep_the_caches_warm_which_only_a_short_step_notices(steps, left):
    run = steady({FETCH: 0.6}, waiting=0.6)
    windows = [dataclasses.replace(each, updates=steps, steps=steps) for each in run.windows]
    (saving,) = savings(dataclasses.replace(run, windows=windows))
    assert saving.speed_up == pytest.approx(1 / left, abs=0.01)


def test_no_workers_are_advised_where_they_would_have_no_core():
    assert not savings(steady({FETCH: 0.8}, cores=1))
    ranks = [steady({FETCH: 0.8}, cores=2) for _ in range(2)]
    assert not savings(*(dataclasses.replace(each, process=ranks[0].process) for each in ranks))


def test_workers_that_cannot_keep_up_are_joined_by_more_and_never_made_fewer():
    (saving,) = savings(steady({AWAIT: 0.5}, waiting=0.5, helpers=2, loader_workers=2))
    assert "num_workers=4," in saving.advice and saving.speed_up == pytest.approx(2)
    assert not savings(steady({AWAIT: 0.5}, waiting=0.5, helpers=7.5, loader_workers=32))


def test_persistent_workers_gain_their_start_but_not_the_first_batch():
    run = {"waiting": 0.5, "loader_workers": 1}
    (saving,) = savings(steady({START: 0.5}, loader_starts=1, **run))
    assert "persistent_workers" in saving.advice and saving.speed_up == pytest.approx(2, abs=0.05)
    one_batch_each = {"loader_workers": 50, "loader_starts": 2}
    assert not savings(steady({START: 0.5}, **run | one_batch_each))


def test_persistent_workers_also_gain_the_page_faults_that_follow_each_fork():
    use = {"loader_workers": 1, "loader_starts": 5, "after_fork_seconds": 0.03}
    (saving,) = savings(steady({START: 0.5}, waiting=0.5, **use))
    first_batches, faults = 5 * 0.005, 5 * 0.03
    assert saving.speed_up == pytest.approx(1 / (0.5 + first_batches - faults), abs=0.02)


@pytest.mark.parametrize(
    "run, speed_up",
    [
        ({"waiting": 0.8, "cores": 1, "environment_seconds": 0.015}, 2.45),
        ({"cores": 2, "environment_seconds": 0.015}, 1.64),
        ({"cores": 1, "environment_seconds": 0.015}, None),
        ({"cores": 8, "environment_seconds": 0.00002}, None),  # A pipe is slower than its step.
    ],
)
def test_environments_gain_from_processes_if_they_are_slow_and_wait_or_have_cores(run, speed_up):
    found = savings(steady({ENVIRONMENTS: 0.8}, environments=4, **run))
    assert [round(each.speed_up, 2) for each in found] == [speed_up] * bool(speed_up)


@pytest.mark.parametrize("imbalance, speed_ups", [(1, [2.45]), (2, [1.64]), (3.9, [])])
def test_environments_in_processes_still_wait_for_the_slowest(imbalance, speed_ups):
    use = {"environments": 4, "environment_seconds": 0.015, "environment_imbalance": imbalance}
    found = savings(steady({ENVIRONMENTS: 0.8}, waiting=0.8, **use))
    assert [round(each.speed_up, 2) for each in found] == speed_ups


def test_threads_beyond_the_cores_are_a_saving_if_they_spend_their_time_switching():
    crowded = {"cores": 2, "helpers": 1.7, "fields": {"cpu": 0.3}, "waiting": 0.7}
    (saving,) = savings(steady({}, threads=32, kernel_share=0.4, **crowded))
    assert "set_num_threads(2)" in saving.advice and saving.speed_up == pytest.approx(
        4.17, abs=0.01
    )
    assert not savings(steady({}, threads=2, kernel_share=0.4, **crowded))
    shared = crowded | {"fields": {"cpu": 0.3, "rivals": {"another job": 0.6}}}
    assert "threads(1)" in savings(steady({}, threads=32, kernel_share=0.4, **shared))[0].advice
    at_work = {"cores": 2, "helpers": 1.5, "waiting": 0.5}
    assert not savings(steady({}, threads=4, kernel_share=0, **at_work))


def test_the_users_own_evaluation_is_named_with_its_line_and_its_test():
    run = judge("run", [steady({PROBE: 0.5})])
    (saving,) = run.savings
    assert run.activities["evaluation"] == pytest.approx(0.5) and run.verdict == "healthy"
    assert "probe()" in saving.culprit and saving.location.source == "probe()"
    assert "50 times less often: see `if step % 5 == 0` at train.py:30" in saving.advice
    assert saving.speed_up == pytest.approx(1 / 0.51)


@pytest.mark.parametrize(
    "costs",
    [
        {site(40, "forward", entry=CALL, no_grad=True): 0.5},
        {PROBE: 0.5, site(12, "backward", condition=TEST): 0.1},
        {PROBE: 0.5, site(21, "environment"): 0.05},
        {PROBE._replace(purpose=PROBE.purpose._replace(activity="other")): 0.5},
    ],
    ids=["a teacher", "a critic's turn", "a policy that acts", "an average of weights"],
)
def test_other_work_without_gradients_is_no_evaluation(costs):
    run = judge("run", [steady(costs)])
    assert "evaluation" not in run.activities and not run.savings


@pytest.mark.parametrize(
    "activity, framework, setting",
    [
        ("evaluation", "lightning", "val_check_interval"),
        ("evaluation", "sb3", "eval_freq"),
        ("checkpoint", "transformers", "save_steps"),
        ("logging", "transformers", "logging_steps"),
    ],
)
def test_the_change_is_given_in_the_frameworks_own_words(activity, framework, setting):
    (saving,) = savings(steady({site(5, activity, framework=framework): 0.3}))
    assert setting in saving.advice


def test_a_checkpoint_costs_its_preparation_too_and_if_it_is_brief_the_cold_caches_after_it():
    save, gather = (site(50, each, entry=CALL, condition=TEST) for each in ("checkpoint", "other"))
    (short,) = savings(steady({save: 0.3, gather: 0.1}))
    assert (short.share, short.speed_up) == pytest.approx((0.4, 1 / 0.51))
    (long,) = savings(
        steady({save: 0.4}, fields={"stall_sites": {save: 0.4}, "stall_seconds": 0.4})
    )
    assert long.speed_up == pytest.approx(1 / 0.608)


@pytest.mark.parametrize("work, notes", [(PROBE, 0), (site(40, "other"), 1)])
def test_work_that_has_a_saving_gets_no_note_with_the_share_of_its_stalls_alone(work, notes):
    stalls = {"stalls": 1, "stall_seconds": 0.15, "stall_sites": {work: 0.15}}
    run = judge("run", [steady({work: 0.6}, cores=1, fields=stalls)])
    assert (len(run.notes), len(run.savings)) == (notes, 1 - notes)


@pytest.mark.parametrize("until, count", [(60, 1), (20, 0)])
def test_compiling_is_a_saving_only_while_it_goes_on(until, count):
    compiling = site(10, "forward", "compiling")
    assert len(savings(steady({compiling: 0.6}, until=until))) == count


def test_a_debugging_aid_that_was_left_on_is_a_saving_if_it_costs_much():
    (anomaly,) = savings(steady({site(10, "forward", "anomaly_trace"): 0.3}))
    assert "detect_anomaly" in anomaly.advice and anomaly.share > 0.3 and not anomaly.location
    (profiler,) = savings(steady({}, profiler="cProfile", profiled_events=500_000))
    assert "cProfile" in profiler.advice
    assert not savings(steady({}, profiler="cProfile", profiled_events=5_000))


@pytest.mark.parametrize(
    "searched, run, share",
    [
        (2e8, {}, 0.33),  # A wide model has few operations, and large gradients.
        (2e8, {"threads": 2, "helpers": 1}, 0.18),
        (2e10, {}, 0.35),  # The backward pass that holds the search bounds it.
        (2e6, {}, None),  # Its operations compute much for each value.
    ],
)
def test_anomaly_detection_costs_what_it_searches_however_few_its_tracebacks(searched, run, share):
    traces = {site(10, "forward", "anomaly_trace"): 0.02}
    use = {"searched_gradients": 600, "searched_values": searched}
    found = savings(steady(traces, fields={"stack_samples": 1}, **use, **run))
    assert [each.share for each in found] == pytest.approx([share] if share else [], abs=0.01)


def test_anomaly_detection_that_was_turned_off_again_is_no_saving():
    assert not savings(steady({}, searched_gradients=600, searched_values=2e8))


def test_a_share_that_a_few_samples_gave_is_not_promised():
    timeline = steady({SAVE: 0.2}, fields={"stack_samples": 0})
    assert not savings(timeline) and savings(steady({SAVE: 0.2}))


def test_a_steady_finding_is_listed_once_and_takes_the_advice_of_a_rule_that_knows_it():
    run = judge("run", [steady({}, fields={"gc": 0.5})])
    assert [each.culprit for each in run.savings] == [run.findings[0].culprit]
    stalls = {"stalls": 1, "stall_seconds": 0.51, "stall_steps": 1, "stall_sites": {START: 0.5}}
    run = judge("run", [steady({START: 0.5}, waiting=0.5, fields=stalls, loader_workers=1)])
    assert len(run.savings) == 1 and "persistent_workers" in run.findings[0].advice
    assert str(Report((run,))).count("persistent_workers") == 1


def test_every_view_gives_the_saving_and_none_says_that_nothing_is_worth_acting_on():
    report = Report((judge("run", [steady({FETCH: 0.8})]),))
    for shown in (str(report), brief.brief(report), html.render(report)):
        assert "num_workers=4" in shown and "5 times as fast" in shown
        assert "worth acting on" not in shown.lower() and "No problem" not in shown
    assert "By phase: data 80%" in str(report) and report.exit_code == 0
    (saving,) = as_json.report_data(report)["runs"][0]["savings"]
    assert list(saving) == ["culprit", "summary", "advice", "share", "speed_up", "location"]


def test_the_closing_lines_give_every_finding_and_the_largest_saving():
    leak = Finding("growth", "other", "history (list)", "It grows.", "Bound it.", {})
    slow = Finding("slowdown", "other", "rescan (train.py:9)", "It slows.", "Keep a total.", {})
    run = judge("run", [steady({FETCH: 0.5, SAVE: 0.2})])
    told = brief.brief(Report((dataclasses.replace(run, verdict="other", findings=(leak, slow)),)))
    assert all(words in told for words in ("Bound it.", "rescan", "Keep a total.", "num_workers"))
    assert len(run.savings) == 2 and "checkpoint" not in told


@pytest.mark.parametrize("times_seen, count", [(5, 1), (1, 0)])
def test_from_outside_work_must_be_seen_to_come_again(times_seen, count):
    seen = dataclasses.replace(
        steady({SAVE: 0.5}).windows[0], updates=0, steps=0, stack_samples=600
    )
    use = LibraryUse(interludes={"checkpoint": times_seen})
    run = judge("job", [Timeline("attach", (), observed=[seen], library_use=use)])
    assert len(run.savings) == count and run.activities["checkpoint"] == pytest.approx(0.5)
