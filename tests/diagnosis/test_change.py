"""What `compare` concludes, from made-up runs whose truth is known."""

import json
import math
import random
from dataclasses import replace

import pytest
from support.reports import HOSTILE

from sacred_guard import InputError, compare
from sacred_guard.api.judging import judge
from sacred_guard.model import OWN_THREADS, MemorySnapshot, Process, Site, Timeline, Window
from sacred_guard.model.changes import SpeedChange
from sacred_guard.model.recorded.places import Purpose
from sacred_guard.model.recorded.setup import Setup
from sacred_guard.report.views import as_json, html

LOAD, LEARN, WAIT = "batch = load(crops)", "loss.backward()", "pipe.recv()"
STEP = {LOAD: 0.01, LEARN: 0.03}
PURPOSES = {LOAD: Purpose("data"), LEARN: Purpose("backward")}
PROCESS = Process("job", "node1", 1, 0.0)


def run(
    step=STEP,
    *,
    seed=0,
    seconds=120,
    first_line=10,
    machine=1.0,
    computes=True,
    wait=0.0,
    rival="another process",
    slows_at=math.inf,
    batch=1,
    worker=None,
    memory=1e9,
    guarded=True,
    **facts,
):
    """A run whose step is a table of seconds by line of code. It has one window a second."""
    noise, texts = random.Random(seed), [*step, *(worker or ())]
    sites = {
        text: Site(
            "code", "train", "train.py", first_line + number, "", waits=text == WAIT
        )._replace(purpose=PURPOSES.get(text, Purpose()))
        for number, text in enumerate(texts)
    }
    windows, worked = [], []
    for end in range(1, seconds + 1):
        costs = step | ({LOAD: 5 * step[LOAD]} if end > slows_at else {})
        speed = machine * noise.lognormvariate(0, 0.03)
        pace = sum(costs.values()) * (speed if computes else speed / machine) / (1 - wait)
        hits = noise.choices(list(costs), list(costs.values()), k=20)
        cpu = (1 - wait) * (1 if computes else 0.01)
        measured = {
            "cpu": cpu,
            "job_cpu": cpu + wait * (rival == OWN_THREADS),
            "cpu_wait": wait,
            "rivals": {rival: wait} if wait else {},
            "probe": 1e-5 * speed * noise.lognormvariate(0, 0.03),
            "stack_samples": 20,
            "sites": {sites[text]: hits.count(text) / 20 for text in hits},
        }
        windows.append(
            Window(end, 1, 1 / pace / batch, 1 / pace, "loss", **measured if guarded else {})
        )
        busy = {sites[text]: each / pace for text, each in (worker or {}).items()}
        idle = {Site("waiting", "serve", "train.py", 1, "", waits=True): 1 - sum(busy.values())}
        worked.append(Window(end, 1, 0, 0, stack_samples=20, sites=busy | idle))
    lead = Timeline(
        "journal",
        windows,
        [MemorySnapshot(at, at, memory) for at in range(0, seconds, 2)] if guarded else (),
        PROCESS if guarded else None,
        sources={("train.py", site.line): f"    {text}" for text, site in sites.items()},
        **facts,
    )
    workers = [replace(lead, windows=worked, snapshots=(), process=replace(PROCESS, role="worker"))]
    return judge("run", [lead, *workers] if worker else [lead])


def times(factor):
    return {text: factor * seconds for text, seconds in STEP.items()}


@pytest.mark.parametrize(
    "before, after, outcome, code",
    [
        ({}, {}, "healthy", 0),
        ({}, {"step": times(1.03)}, "healthy", 0),
        ({}, {"step": times(1.15)}, "slower", 1),
        ({}, {"step": times(0.8)}, "faster", 0),
        ({}, {"batch": 2}, "healthy", 0),
        ({}, {"seconds": 2}, "cannot tell", 3),
        ({}, {"slows_at": 80, "step": times(0.2)}, "worse", 1),
        ({}, {"wait": 0.4}, "healthy", 0),  # A busy neighbour is not the program's fault.
        ({"wait": 0.4}, {"wait": 0.4}, "healthy", 0),
        ({"wait": 0.4}, {}, "fixed", 0),
        ({"wait": 0.4}, {"wait": 0.4, "slows_at": 80}, "worse", 1),
        ({}, {"wait": 0.4, "step": times(1.5)}, "slower", 1),
        ({"seconds": 2}, {}, "healthy", 0),
        ({"seconds": 2}, {"slows_at": 80}, "not healthy", 1),
        ({"slows_at": 80}, {"slows_at": 80}, "not fixed", 1),
        ({"slows_at": 80}, {}, "fixed", 0),
        ({"slows_at": 80}, {"step": times(3), "seconds": 300}, "slower", 1),
        ({"slows_at": 80}, {"seconds": 60}, "cannot tell", 3),
        ({"slows_at": 80}, {"step": times(3)}, "cannot tell", 3),  # It made too few steps.
        ({"slows_at": 80}, {"step": times(0.25), "seconds": 30}, "fixed", 0),  # It made them all.
        ({"guarded": False}, {"guarded": False, "step": times(1.1)}, "healthy", 0),
        ({"guarded": False}, {"guarded": False, "step": times(1.4)}, "slower", 1),
    ],
)
def test_outcomes(before, after, outcome, code):
    change = compare(run(**before), run(seed=1, **after))
    assert (change.outcome, change.exit_code) == (outcome, code)
    assert str(change).startswith(f"{outcome.capitalize()}: ")


@pytest.mark.parametrize(
    ("least", "estimate", "most", "exceeds"),
    [
        (1.045, 1.10, 1.16, True),
        (0.99, 1.2, 1.45, False),  # It may not have changed at all.
        (1.01, 1.06, 1.11, False),  # It may well be within the tolerance.
        (1.03, 1.04, 1.05, False),
    ],
)
def test_a_change_counts_if_it_is_beyond_the_tolerance_and_surely_beyond_half_of_it(
    least, estimate, most, exceeds
):
    faster = SpeedChange(1, 1 / estimate, estimate, least, most, None)
    slower = SpeedChange(1, estimate, 1 / estimate, 1 / most, 1 / least, None)
    assert faster.exceeds(0.05) == slower.exceeds(0.05) == exceeds


def test_the_range_holds_the_true_ratio():
    first = run(computes=False)
    for seed in range(1, 6):
        least, most = compare(first, run(times(1.25), seed=seed, computes=False)).speed_up_range
        assert 0.77 < least < 0.8 < most < 0.83


@pytest.mark.parametrize("disturbed", [{"machine": 1.4}, {"wait": 0.12}, {"machine": 0.7}])
def test_the_machine_is_not_taken_for_the_program(disturbed):
    change = compare(run(), run(seed=1, **disturbed))
    assert change.outcome == "healthy" and "comes from the machine" in str(change)
    slower = compare(run(), run(times(1.5), seed=1, **disturbed))
    assert slower.outcome == "slower" and not slower.speed.machine.is_the_difference


def test_a_slower_machine_does_not_excuse_a_program_that_waits():
    after = run(times(1.2), seed=1, computes=False, machine=1.2)
    assert compare(run(computes=False), after).outcome == "slower"


def test_waiting_for_the_jobs_own_threads_is_the_programs_doing():
    assert compare(run(), run(seed=1, wait=0.25, rival=OWN_THREADS)).outcome == "slower"
    assert compare(run(), run(seed=1, wait=0.25)).speed_up_range[1] > 1


def test_steps_of_different_kinds_are_not_compared():
    def counted_by(name, report):
        series = [replace(window, axis=name) for window in report.pace.series]
        return replace(report, pace=replace(report.pace, series=series))

    assert compare(run(), counted_by("renamed", run(times(2)))).outcome == "slower"
    change = compare(run(), counted_by("frames", run(times(2), batch=64)))
    assert change.speed_up is None and "speed is not compared" in str(change)


@pytest.mark.parametrize("text", [LOAD, "batch = load(4 * crops)"], ids=["moved", "edited"])
def test_a_line_is_followed_across_an_edit(text):
    change = compare(run(), run({text: 0.03, LEARN: 0.03}, seed=1, first_line=11))
    first, second = change.lines
    assert (first.location.line, first.location.source) == (11, text)
    assert first.time[:2] == pytest.approx((0.01, 0.03), abs=0.002) and first.time.is_sure
    assert second.location.source == LEARN and not second.time.is_sure


def test_a_new_line_is_added_time_in_the_table_the_phases_and_the_flame_graph():
    change = compare(run(), run({"check(batch)": 0.02} | STEP, seed=1))
    data = as_json.change_data(change)
    assert (data["lines"][0]["source"], data["lines"][0]["before_step_ms"]) == ("check(batch)", 0)
    assert [phase["phase"] for phase in data["phases"] if phase["is_sure"]] == ["other"]
    overview = html.render_change(change).partition("</article>")[0]
    assert overview.count('class="flame"') == 2
    assert '<rect class="added" x="0.0%"/><text x="7" y="16">10: check(batch)' in overview


def test_a_wait_is_followed_into_the_worker_but_work_that_nobody_waits_for_is_not():
    def job(waits, works, learns=0.03, seed=0):
        step = {WAIT: waits, LEARN: learns}
        return run(step, worker={"env.step()": works}, seed=seed, computes=False)

    line = compare(job(0.01, 0.01), job(0.03, 0.03, seed=1)).lines[0]
    assert (line.location.source, line.role) == ("env.step()", "worker")
    hidden = compare(job(0.01, 0.01), job(0.01, 0.04, learns=0.04, seed=1))
    assert hidden.lines[0].location.source == LEARN


def test_differences_are_those_that_both_runs_can_tell():
    old = Setup({"lr": "1", "--n": "1"}, {}, (("a", "1"), ("b", "1")), commit="c1", uncommitted="")
    new = Setup({"lr": "2"}, {"OMP_NUM_THREADS": "2"}, (("a", "2"), ("b", "1")), commit="c2")
    before = run(setup=old, config={"lr": 1, "clip": math.nan, "top": 1.0})
    after = run(setup=new, config={"lr": 2, "clip": math.nan, "top": math.inf})
    data = json.loads(json.dumps(as_json.change_data(compare(before, after)), allow_nan=False))
    assert {each["name"]: (each["before"], each["after"]) for each in data["differences"]} == {
        "lr": (1, 2),
        "top": (1.0, "inf"),
        "--n": ("1", None),
        "a": ("1", "2"),
        "OMP_NUM_THREADS": (None, "2"),
        "git commit": ("c1", "c2"),
    }
    assert compare(run(), after).differences == ()


def test_users_text_stays_text():
    after = run({HOSTILE: 0.05} | STEP, setup=Setup({HOSTILE: HOSTILE}))
    change = compare(run(setup=Setup()), after)
    assert "\x1b" not in str(change) and "<img" not in html.render_change(change)
    assert "<img" not in change._repr_html_()


def test_tolerances():
    before, after = run(), run(times(1.2), seed=1, memory=1.3e9)
    for tolerance in ("30%", "30", "0.3", 0.3):
        assert compare(before, after, tolerance=tolerance).outcome == "healthy"
    assert compare(before, after, memory_tolerance="10%").outcome == "slower"
    larger = compare(before, after, tolerance=0.3, memory_tolerance="10%")
    assert (larger.outcome, larger.exit_code) == ("larger", 1)
    assert larger.peak_memory_ratio == pytest.approx(1.3)
    assert compare(before, after, tolerance=0.3, memory_tolerance="40%").outcome == "healthy"
    for bad in ("-5%", "nan", "lots", ""):
        with pytest.raises(InputError, match="tolerance must be a share"):
            compare(before, after, tolerance=bad)
    with pytest.raises(InputError, match="memory was recorded"):
        compare(run(guarded=False), before, memory_tolerance=0.1)
