"""Where updates come from."""

import pytest
from support import guard_run, script

import sacred_guard
from sacred_guard.monitor import clock as clock_module
from sacred_guard.monitor import schedule
from sacred_guard.monitor.clock import Trust, UpdateClock


@pytest.fixture
def replay(monkeypatch):
    """Feeds `log(source, turn)` to a clock whose every turn takes 10 ms."""

    def run(log):
        now = [0.0]
        monkeypatch.setattr(clock_module, "perf_counter", lambda: now[0])
        clock = UpdateClock(lambda _: None, lambda _: None)
        for turn in range(1_000):
            now[0] += 0.01
            log(clock.source("logger", Trust.LOGGED), turn)
            if turn % 25 == 0:
                clock.elect()
        return clock

    return run


def test_the_finest_regular_axis_leads(replay):
    def log(source, turn):
        source.mark("epoch", turn // 100)
        source.mark("iteration", turn)
        source.mark("frames", 64 * turn)

    clock = replay(log)
    assert clock.axis == "logger: frames"
    assert clock.tally.seconds / clock.tally.updates == pytest.approx(0.01)


def test_calls_with_no_step_are_counted(replay):
    tally = replay(lambda source, turn: source.mark("loss")).tally
    assert tally.steps == tally.updates > 990


def test_a_counter_that_resets_keeps_its_pace(replay):
    tally = replay(lambda source, turn: source.mark("loss", 5 * (turn % 100))).tally
    assert tally.seconds / tally.steps == pytest.approx(0.002)


def test_a_week_needs_few_windows():
    elapsed, windows = 0, 0
    while elapsed < 7 * 86_400:
        elapsed, windows = elapsed + schedule.window_seconds(elapsed), windows + 1
    assert windows < 4_000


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


def mean_update_seconds():
    samples = sacred_guard.check("out").runs[0].timeline.samples
    return sum(s.seconds for s in samples) / sum(s.updates for s in samples)


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_with_no_logged_step_shows_its_updates(name):
    pytest.importorskip(name.partition(".")[0])
    guard_run("--out", "out", script("import time", LOOPS[name]))
    assert 0.015 < mean_update_seconds() < 0.1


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
    assert 0.015 < mean_update_seconds() < 0.1


def test_an_update_function_that_is_never_called_is_reported():
    done = guard_run("--out", "out", "--update", "env:typo", script("pass"))
    assert "never called" in done.stderr and sacred_guard.check("out").verdict == "too_short"
