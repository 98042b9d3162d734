"""Workers under fork, spawn and forkserver, ranks, and Lightning's loggers."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from support import GUARD, execute, guard_run, script, wait_until

import sacred_guard
from sacred_guard.readers import journals

METHODS = ["fork", "spawn", "forkserver"]
#: Programs train until their journal shows what the test is after, however slow the machine is.
PRELUDE = """
import multiprocessing, os, pathlib, sys, time, sacred_guard
def journal_has(*words, count=1):
    lines = [l for p in pathlib.Path().rglob("journal-*") for l in p.read_text().splitlines()]
    return sum(all(word in line for word in words) for line in lines) >= count
"""


def runs_in(folder):
    found = sorted(Path(folder).rglob("journal-*"))
    return [journals.timelines(paths) for paths in journals.group(found)]


@pytest.mark.parametrize("method", METHODS)
def test_a_workers_lines_and_holders_are_recorded_with_no_edit(method):
    body = f"""
    import cloudpickle, pickle
    class Recorder:
        def __init__(self):
            self.frames = []
        def step(self):
            self.frames.append(os.urandom(100_000))
            time.sleep(0.02)
    def serve(pipe, pickled):
        env = pickle.loads(pickled)()  # As Stable-Baselines3 sends its environments.
        while pipe.recv():
            pipe.send(env.step())
        pipe.send([name for name in ("numpy", "sacred_guard.diagnosis") if name in sys.modules])
    if __name__ == "__main__":
        context = multiprocessing.get_context("{method}")
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, cloudpickle.dumps(Recorder))).start()
        while not (journal_has('"of":1', '"holders"') and journal_has('["waiting"')):
            ours.send(True), ours.recv()
            sacred_guard.update()
        ours.send(False)
        print(ours.recv())
    """
    assert guard_run("--quiet", "--out", "out", script(PRELUDE, body)).stdout == "[]\n"
    ((trainer, worker),) = runs_in("out")
    assert worker.process.role == "environment worker"
    assert {site.function for window in worker.windows for site in window.sites} >= {"step"}
    held = next(snapshot.holders[0] for snapshot in worker.snapshots if snapshot.holders)
    assert held.name == "Recorder.frames"
    assert "frames.append" in worker.sources[held.added_at.file, held.added_at.line]
    assert 0 < worker.windows[0].end <= trainer.windows[-1].end + 1


def test_workers_that_restart_share_a_timeline_and_leave_no_journal():
    body = """
    def load(stop):
        while not stop.wait(0.01):
            sum(range(10_000))
    if __name__ == "__main__":
        for epoch in range(1, 4):
            stop = multiprocessing.Event()
            worker = multiprocessing.Process(target=load, args=(stop,))
            worker.start()
            while not journal_has('"of":1', '"sample"', count=epoch):
                time.sleep(0.01)
                sacred_guard.update()
            stop.set(), worker.join()
    """
    guard_run("--quiet", "--out", "out", script(PRELUDE, body))
    assert [len(run) for run in runs_in("out")] == [2]
    assert len(list(Path("out").iterdir())) == 2  # The other one is the launch's.


def test_only_the_workers_that_work_are_looked_into():
    body = """
    def work(stop):
        while not stop.wait(0.01):
            sum(range(10_000))
    if __name__ == "__main__":
        stop, (idle, release) = multiprocessing.Event(), os.pipe()
        workers = [multiprocessing.Process(target=os.read, args=(idle, 1)) for _ in range(6)]
        workers.append(multiprocessing.Process(target=work, args=(stop,)))
        [worker.start() for worker in workers]
        while not any(journal_has(f'"of":{n},', '"sample"', count=7) for n in range(1, 8)):
            time.sleep(0.01)
            sacred_guard.update()
        stop.set(), os.write(release, bytes(6))
    """
    guard_run("--quiet", "--out", "out", script(PRELUDE, body))
    ((trainer, *workers),) = runs_in("out")
    # On a busy machine, a worker can still be starting when it is first looked at.
    (busy,) = [each for each in workers if len(each.windows) > 4]
    assert {site.function for window in busy.windows for site in window.sites} == {"work"}
    assert sum(window.guard_cpu for window in trainer.windows) > 0


def test_workers_with_updates_of_their_own_are_one_run():
    body = """
    def work():
        while not journal_has('"process"', multiprocessing.current_process().name):
            time.sleep(0.01)
            sacred_guard.update()
    if __name__ == "__main__":
        context = multiprocessing.get_context("spawn")
        workers = [context.Process(target=work, name=f"actor{n}") for n in (0, 1)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """
    guard_run("--quiet", script(PRELUDE, body))
    (run,) = runs_in("guard-runs")
    assert {each.process.worker for each in run} == {"worker actor0", "worker actor1"}


def test_a_pool_of_seeds_with_a_writer_each_makes_a_run_of_each():
    body = """
    from tensorboardX import SummaryWriter
    def train(seed):
        with SummaryWriter(f"logs/{seed}") as writer:
            for step in range(20):
                writer.add_scalar("loss", time.sleep(0.01) or 1.0, step)
    if __name__ == "__main__":
        workers = [multiprocessing.Process(target=train, args=(seed,)) for seed in (0, 1)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """
    guard_run("--quiet", script(PRELUDE, body))
    assert [[each.process.worker for each in run] for run in runs_in("logs")] == [[""], [""]]


@pytest.mark.parametrize("separator, sizes", [(";", [1, 1]), ("&", [2])])
def test_the_programs_of_a_launch_script_are_one_run_if_they_train_together(separator, sizes):
    body = """
    while not journal_has('"process"', "train.py", count=int(sys.argv[1])):
        time.sleep(0.01)
        sacred_guard.update()
    for _ in sacred_guard.track(range(30)):
        time.sleep(0.01)
    """
    train = f"{sys.executable} {script(PRELUDE, body)} {sizes[0]}"
    guard_run("--quiet", "--out", "out", "sh", "-c", f"{train} {separator} {train}; wait")
    assert [len(run) for run in runs_in("out")] == sizes


def test_a_runs_folder_and_its_out_folder_give_the_same_answer():
    body = """
    from tensorboardX import SummaryWriter
    with SummaryWriter("logs") as writer:
        for step in range(60):
            writer.add_scalar("loss", time.sleep(0.01) or 1.0, step)
    """
    guard_run("--quiet", "--out", "out", script(PRELUDE, body))
    (first,), (second,), (both,) = (sacred_guard.check(each).runs for each in ("out", "logs", "."))
    assert first.timeline.windows == second.timeline.windows == both.timeline.windows != []
    assert first.summary == second.summary and first.timeline.process.home.endswith("logs")


def test_the_time_for_which_a_job_is_stopped_is_a_pause(spawn):
    body = """
    import signal
    def train_until(condition):
        while not condition():
            time.sleep(0.01)
            sacred_guard.update()
    def monitor_sleeps():  # It does nearly always, unless the machine is busy.
        return any(each.f_code.co_name == "nap" for each in sys._current_frames().values())
    train_until(lambda: journal_has('"sample"') and monitor_sleeps())
    os.kill(os.getpid(), signal.SIGSTOP)
    train_until(lambda: journal_has('"pause"'))
    """
    job = spawn([*GUARD, "run", "--quiet", "--out", "out", script(PRELUDE, body)])
    wait_until(lambda: psutil.Process(job.pid).status() == psutil.STATUS_STOPPED)
    execute("sleep", 3.5)
    os.kill(job.pid, signal.SIGCONT)
    assert job.wait(60) == 0
    assert max(seconds for _, seconds in runs_in("out")[0][0].pauses) >= 3.5


def test_watching_leaves_the_process_as_the_program_would_find_it():
    body = """
    import gc, threading
    def state():
        return dict(os.environ), gc.isenabled(), threading.active_count()
    before, seen, interval = state(), [], sys.getswitchinterval()
    while not journal_has('"sample"', count=8):
        time.sleep(0.001)
        for _ in range(20):  # Short stretches of Python, which make samples blind.
            seen += [state()] * (state() != before)
        sacred_guard.update()
    while sys.getswitchinterval() != interval:  # It is short for the moment of a stack sample.
        time.sleep(0.001)
    print([each[:2] for each in seen if each[:2] != before[:2]], state() == before)
    """
    done = guard_run("--quiet", "--watch-only", "--out", "out", script(PRELUDE, body))
    assert done.stdout == "[] True\n"


def test_lightnings_loggers_count_as_logging():
    pytest.importorskip("lightning")
    body = """
    import lightning, torch
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch):
            self.log("loss", loss := self.layer(batch).sum())
            return loss
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)
    lightning.Trainer(
        max_steps=100, log_every_n_steps=1, enable_checkpointing=False,
        enable_progress_bar=False, accelerator="cpu",
        logger=[TensorBoardLogger("logs", "board"), CSVLogger("logs", "table")],
    ).fit(Model(), torch.utils.data.DataLoader(torch.ones(1000, 1)))
    """
    guard_run("--watch-only", script(body))
    ((timeline, *_),) = runs_in("logs")
    timed = {site.callee.partition("(")[0] for each in timeline.windows for site in each.call_sites}
    assert {f"Lightning {name}Logger.log_metrics" for name in ("TensorBoard", "CSV")} <= timed
