"""Where updates come from."""

import sys
from pathlib import Path

import pytest
from support import execute, guard_run, script
from support.driven import DrivenRun, step_seconds

import sacred_guard
from sacred_guard.readers import journals


@pytest.fixture
def replay(monkeypatch):
    """Calls `log(run, turn)` for turns that take 10 ms each."""

    def play(log):
        run = DrivenRun(monkeypatch)
        for turn in range(1_000):
            run.spend(0.01)
            log(run, turn)
        return run.finish()[0]

    return play


def test_the_finest_regular_axis_leads(replay):
    def log(run, turn):
        run.log(turn // 100, "epoch")
        run.log(turn, "iteration")
        run.log(64 * turn, "frames")

    last = replay(log).windows[-1]
    assert last.axis == "logger: frames" and last.seconds / last.updates == pytest.approx(0.01)


def test_calls_with_no_step_are_counted(replay):
    windows = replay(lambda run, turn: run.log(None)).windows
    assert sum(s.steps for s in windows) == sum(s.updates for s in windows) == 999


def test_a_counter_that_resets_keeps_its_pace(replay):
    timeline = replay(lambda run, turn: run.log(5 * (turn % 100)))
    assert step_seconds(timeline) == pytest.approx(0.002)


@pytest.mark.parametrize("first_turn", [410, 500, 870])
def test_a_name_that_begins_late_is_counted_where_it_begins(replay, first_turn):
    def log(run, turn):
        run.log(turn, "reward")
        if turn >= first_turn:
            run.log(turn, "loss")

    (window,) = [window for window in replay(log).windows[1:] if window.new_names]
    assert -0.001 < window.end - first_turn / 100 < window.seconds + 0.001


@pytest.mark.parametrize("slows", [True, False])
@pytest.mark.parametrize(("first", "second"), [(10, 30), (60, 40), (3_000, 2_000)])
def test_a_stage_that_follows_under_another_name_is_recorded_and_judged(
    monkeypatch, first, second, slows
):
    run, steps = DrivenRun(monkeypatch), 1_000
    run.train(range(5 * steps), first / 5 / steps, name="pretrain/loss")
    for step in range(steps):
        run.train([step], second / steps * (0.5 + step / steps if slows else 1), name="tune/loss")
    (timeline,) = run.finish()
    assert sum(window.seconds for window in timeline.windows) > 0.9 * (first + second) - 2
    (judged,) = sacred_guard.check("out").runs
    assert judged.verdict == ("unexplained" if slows else "healthy")


def test_a_name_that_rests_during_each_evaluation_keeps_the_lead(monkeypatch):
    run = DrivenRun(monkeypatch)
    for epoch in range(12):
        run.train(range(3_000 * epoch, 3_000 * (epoch + 1)), name="loss")
        run.train(range(100), 0.06, name="evaluation")
    windows = run.finish()[0].windows
    assert {window.axis for window in windows if window.end > 45} == {"logger: loss"}
    assert sum(window.stalls for window in windows) >= 10


LOOPS = {
    "tqdm": "from tqdm import tqdm\nfor _ in tqdm(range(60)): time.sleep(0.02)",
    "tqdm.update": """
        import tqdm
        bar = tqdm.tqdm()
        for _ in range(60): time.sleep(0.02); bar.update()
    """,
    "torch": """
        import torch
        optimizer = torch.optim.SGD([torch.ones(1)], 1)
        for _ in range(60): time.sleep(0.02); optimizer.step()
    """,
    "sacred": """
        from sacred import Experiment
        ex = Experiment("a", save_git_info=False)
        @ex.main
        def train(_run):
            for _ in range(60): _run.info.setdefault("a", []).append(time.sleep(0.02))
        ex.run()
    """,
}


def recorded():
    (timeline,) = journals.timelines(journals.group(journals.in_folder(Path("out")))[0])
    return timeline


def mean_update_seconds():
    windows = recorded().windows
    return sum(s.seconds for s in windows) / sum(s.updates for s in windows)


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_with_no_logged_step_shows_its_updates(name):
    pytest.importorskip(name.partition(".")[0])
    guard_run("--out", "out", script("import time", LOOPS[name]))
    assert mean_update_seconds() > 0.015


@pytest.mark.parametrize("target", ["step", "Env.step", "Env.static"])
def test_update_names_a_function_of_a_module(target):
    module = """
    import time
    def step():
        time.sleep(0.02)
        return 7
    class Env:
        def step(self): return Env.static()
        @staticmethod
        def static(): return step()
    """
    script(module, name="env.py")
    program = script("from env import Env; print(sum(Env().step() for _ in range(40)))")
    assert guard_run("--out", "out", "--update", f"env:{target}", program).stdout == "280\n"
    assert mean_update_seconds() > 0.015


def test_an_update_function_that_is_never_called_is_reported():
    done = guard_run("--out", "out", "--update", "env:typo", script("pass"))
    assert "never called" in done.stderr and sacred_guard.check("out").verdict == "too_short"


def test_a_class_whose_method_is_the_update_can_be_cloudpickled_and_loaded_without_the_guard():
    body = """
    import cloudpickle
    class Env:
        def step(self):
            return 7
    assert Env().step() == 7
    open("env.pickle", "wb").write(cloudpickle.dumps(Env))
    """
    assert "never called" not in guard_run("--update", "train:Env.step", script(body)).stderr
    load = """
    import pickle, sys
    print(pickle.load(open("env.pickle", "rb"))().step(), "sacred_guard" in sys.modules)
    """
    assert execute(sys.executable, script(load, name="load.py")).stdout == "7 False\n"


def test_a_bar_is_a_generator_that_closes_as_the_stock_one_does():
    body = """
    import inspect, tqdm
    assert inspect.isgeneratorfunction(tqdm.tqdm.__iter__)
    bar = tqdm.tqdm(range(9))
    items = iter(bar)
    assert [next(items), next(items)] == [0, 1]
    try:
        items.throw(KeyError)
    except KeyError:
        print(bar.disable, bar.n)
    """
    assert guard_run(script(body)).stdout == execute(sys.executable, "train.py").stdout


def test_a_bar_that_spans_the_run_tells_how_many_steps_are_left():
    body = """
    import pathlib, time, tqdm
    bar = tqdm.tqdm(total=1_000_000)
    while not any("steps_left" in each.read_text() for each in pathlib.Path("out").iterdir()):
        time.sleep(0.01)
        bar.update()
    """
    guard_run("--out", "out", script(body))
    assert recorded().steps_left == pytest.approx(1_000_000, rel=0.2)
