"""Standstills of real threads and workers, on the fake clock of the monitor and the reporter."""

import concurrent.futures
import contextlib
import io
import json
import logging
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import script, wait_until
from support.driven import ReportedRun

import sacred_guard
from sacred_guard import journal
from sacred_guard.api.judging import judge
from sacred_guard.api.reports import Report
from sacred_guard.live.held_gil import HeldGilWatch
from sacred_guard.model import Process, Window
from sacred_guard.model.live import RunStatus
from sacred_guard.monitor.silence import deaths
from sacred_guard.monitor.workers.mailbox import Mailbox
from sacred_guard.readers import journals
from sacred_guard.stacks.frames import stack_of
from sacred_guard.system import machine


class Job:
    """Makes 100 updates on a thread of its own, and then calls `work` within the same loop."""

    def __init__(self, monkeypatch):
        self.told, self.over = queue.SimpleQueue(), threading.Event()
        self.run = ReportedRun(monkeypatch, quiet=False, on_finding=self.told.put)
        self.threads, self.is_beating = [], True

    def start(self, target, *arguments, name="helper"):
        self.threads.append(threading.Thread(target=target, args=arguments, name=name, daemon=True))
        self.threads[-1].start()
        return self.threads[-1]

    def train(self, work, afterwards=None, updates=100):
        has_trained = threading.Event()

        def loop():
            for step in range(updates + 1):
                if step == updates:
                    has_trained.set()
                    work()
                else:
                    self.run.spend(0.1)
                    self.run.log(step)
            if afterwards:
                afterwards()

        self.trainer = self.start(loop, name="trainer")
        assert has_trained.wait(60)

    def rests_in(self, text, thread=None):
        """Wait until a thread has come to a line of this file, and has stopped running there."""
        thread, lines = thread or self.trainer, Path(__file__).read_text().split("\n")

        def is_resting():
            cpu = machine.thread_cpu(thread.native_id)
            time.sleep(0.02)
            here = [
                line for code, line, _ in stack_of(thread.ident) if code.co_filename == __file__
            ]
            is_there = here and text in lines[here[0] - 1]
            return is_there and cpu == machine.thread_cpu(thread.native_id)

        wait_until(is_resting)

    def passes(self, seconds, between=None):
        """Let so many seconds go by, and return what `check` would then say."""
        for _ in range(seconds):
            if between:
                between()
            self.run.spend(1)
            self.run.report()
        return judge("", journals.timelines(journals.in_folder(Path("out"))))

    def lets_run(self, thread=None):
        native_id = (thread or self.trainer).native_id
        cpu = machine.thread_cpu(native_id)
        wait_until(lambda: machine.thread_cpu(native_id) > cpu)


@pytest.fixture
def job(monkeypatch):
    sacred_guard.install(quiet=True)
    made = Job(monkeypatch)
    monkeypatch.setattr(deaths, "_deaths", [])
    monkeypatch.setattr(deaths, "perf_counter", lambda: made.run.now)
    yield made
    made.is_beating = False
    made.over.set()
    for thread in made.threads:
        thread.join(60)
    made.run.finish()


def standstill_in(run):
    return next((each for each in run.findings if each.symptom == "standstill"), None)


def test_a_wait_that_never_ends_is_told_once_within_a_minute(job, capfd):
    job.train(lambda: job.over.wait())
    job.rests_in("job.over.wait()")
    assert job.passes(8).verdict == "healthy"
    assert job.passes(10).verdict == "too_short"
    run = job.passes(40)
    found = run.findings[0]
    assert (run.verdict, found.symptom) == ("other", "standstill")
    assert "job.over.wait()" in found.location.source
    assert found.evidence["onset_s"] == pytest.approx(9.9, abs=0.2)
    assert found.evidence["update_ms"] == pytest.approx(100) and found.evidence["lost_s"] > 50
    assert job.told.get(timeout=60).identity == found.identity
    job.passes(120)
    assert capfd.readouterr().err.lower().count("no update for") == 1


def test_a_standstill_is_over_once_updates_go_on(job):
    job.train(lambda: job.over.wait())
    job.rests_in("job.over.wait()")
    assert standstill_in(job.passes(40))
    job.run.log(100)
    assert not standstill_in(job.passes(3))


def test_a_thread_that_is_woken_once_is_still_stuck(job):
    lock = threading.Lock()
    lock.acquire()
    before = signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        job.train(lambda: lock.acquire())
        job.rests_in("lock.acquire()")
        job.passes(20)
        signal.pthread_kill(job.trainer.ident, signal.SIGUSR1)
        job.rests_in("lock.acquire()")
        assert standstill_in(job.passes(10))
    finally:
        lock.release()
        signal.signal(signal.SIGUSR1, before)


def test_a_hang_after_three_updates_is_found(job):
    job.train(lambda: job.over.wait(), updates=3)
    job.rests_in("job.over.wait()")
    assert standstill_in(job.passes(40))


def test_a_script_that_stays_open_after_its_loop_is_healthy(job, capfd):
    job.train(lambda: None, afterwards=lambda: job.over.wait())
    job.rests_in("job.over.wait()")
    assert job.passes(200).verdict == "healthy" and not capfd.readouterr().err


def test_the_time_for_which_a_process_was_stopped_does_not_count(job):
    job.train(lambda: job.over.wait())
    job.rests_in("job.over.wait()")
    job.passes(6)
    job.run.spend(3_600)
    assert not standstill_in(job.passes(2))


def test_a_call_that_is_known_to_end_soon_is_no_standstill(job):
    sleep = job.over.wait  # The test can end this one.

    def cool_down():
        seconds = 90
        sleep(seconds)

    job.train(cool_down)
    job.rests_in("sleep(seconds)")
    assert not standstill_in(job.passes(60))


def test_a_wait_is_followed_to_the_thread_that_is_stuck_and_past_those_that_are_not(job):
    def fetch():
        job.over.wait(600)

    def beat():
        while job.is_beating:
            time.sleep(0.001)

    beating = job.start(beat)
    with concurrent.futures.ThreadPoolExecutor(1, "loader") as pool:
        fetching = pool.submit(fetch)
        job.train(lambda: fetching.result())
        job.rests_in("fetching.result()")
        job.rests_in(
            "wait(600)", next(each for each in threading.enumerate() if "loader" in each.name)
        )
        found = standstill_in(job.passes(40, lambda: job.lets_run(beating)))
        job.over.set()
    assert found.location.source == "job.over.wait(600)" and "loader" in found.culprit


def test_a_join_is_followed_to_the_joined_thread_and_past_a_busy_one(job):
    def beat():
        while job.is_beating:
            time.sleep(0.001)

    beating, saver = job.start(beat), job.start(lambda: job.over.wait(500), name="saver")
    job.train(lambda: saver.join())
    job.rests_in("saver.join()")
    job.rests_in("wait(500)", saver)
    found = standstill_in(job.passes(40, lambda: job.lets_run(beating)))
    assert [each["thread"] for each in found.evidence["waits"]] == ["trainer", "saver"]


def test_a_lock_is_followed_to_the_thread_that_has_it(job):
    lock = threading.Lock()

    def save():
        with lock:
            job.over.wait(500)

    def read():
        with lock:
            pass

    job.rests_in("wait(500)", job.start(save, name="saver"))
    job.train(read)
    job.rests_in("with lock")
    run = job.passes(40)
    page, found = Report((run,))._repr_html_(), standstill_in(run)
    assert "Who waits for whom" in page and "job.over.wait(500)" in page
    assert [each["thread"] for each in found.evidence["waits"]] == ["trainer", "saver"]


def test_a_thread_that_works_through_its_queue_excuses_the_wait(job):
    tasks, done = queue.Queue(), []

    def work_on(task):
        done.append(task)
        wait_until(lambda: job.over.is_set() or not tasks.empty())

    def serve():
        while not job.over.is_set():
            work_on(tasks.get())

    def give_a_task():
        tasks.put(count := len(done))
        wait_until(lambda: len(done) > count)

    job.start(serve)
    job.train(lambda: job.over.wait())  # The thread could set this event.
    job.rests_in("job.over.wait()")
    assert not standstill_in(job.passes(40, give_a_task))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_died_is_named_with_its_error(job):
    job.train(lambda: job.over.wait())
    job.start(lambda: {}["shard 7"], name="prefetch").join()
    job.rests_in("job.over.wait()")
    assert "prefetch died of KeyError: shard 7" in standstill_in(job.passes(40)).culprit


@pytest.mark.parametrize("counts_towards_its_end", [False, True])
def test_a_loop_spins_only_if_its_end_comes_no_nearer(job, counts_towards_its_end):
    state = [0]

    def poll():
        tries = done = 0
        while done < 10**9 and not job.over.is_set():
            tries, state[0] = tries + 1, tries
            done += counts_towards_its_end
            time.sleep(0.001)

    def goes_round():
        before = state[0]
        wait_until(lambda: state[0] > before + 1)

    job.train(poll)
    found = standstill_in(job.passes(40, goes_round))
    assert found is None if counts_towards_its_end else found.evidence["motion"] == "looping"


def test_a_long_evaluation_is_healthy(job):
    def evaluate():
        for _ in range(10**9):
            if job.over.is_set():
                return
            time.sleep(0.001)

    job.train(evaluate)
    run = job.passes(100, job.lets_run)
    assert run.verdict == "healthy" and "silence" in [note.kind for note in run.notes]


def test_a_stuck_logger_is_logging_and_does_not_keep_the_warning_back(
    job, capfd, caplog, monkeypatch
):
    caplog.set_level(logging.ERROR)  # A Sacred run in an earlier test may have raised the level.
    handler = logging.StreamHandler(io.StringIO())
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    with handler.lock:
        job.train(lambda: logging.error("loss"))
        job.rests_in("logging.error")
        run = job.passes(40)
        assert "No update for" in capfd.readouterr().err
    job.trainer.join()
    assert run.verdict == "logging" and "logging.error" in run.findings[0].location.source


def serve(pipe, is_stuck):
    pipe.recv()
    if is_stuck:
        threading.Event().wait()
    pipe.recv()


@contextlib.contextmanager
def workers(*stuck):
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe() for _ in stuck]
    started = [context.Process(target=serve, args=(p[1], each)) for p, each in zip(pipes, stuck)]
    for worker, (ours, _) in zip(started, pipes):
        worker.start()
        ours.send("work")
    try:
        yield started, pipes[0]
    finally:
        pipes[0][1].send("done")
        for worker in started:
            worker.terminate()
            worker.join()


@pytest.mark.parametrize("mailbox_is_lost", [False, True])
def test_a_wait_is_followed_into_the_one_worker_that_is_stuck(job, monkeypatch, mailbox_is_lost):
    monkeypatch.setattr(job.run.recording, "hears_workers", True)
    with workers(False, True, False) as (started, (ours, _)):
        job.train(lambda: ours.recv())
        job.rests_in("ours.recv()")
        if mailbox_is_lost:
            job.passes(12)
            Mailbox(os.getpid()).remove()
        wait_until(lambda: "worker" in getattr(standstill_in(job.passes(4)), "culprit", ""))
        found = standstill_in(job.passes(1))
    assert f"worker {started[1].pid}" in found.culprit
    assert found.location.source == "threading.Event().wait()"


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_worker_that_was_killed_is_named_with_its_signal(job, monkeypatch, is_joined):
    monkeypatch.setattr(job.run.recording, "hears_workers", True)
    with workers(False) as ((worker,), (ours, _)):
        job.train(lambda: ours.recv())
        worker.kill()
        worker.join() if is_joined else os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        job.rests_in("ours.recv()")
        found = standstill_in(job.passes(40))
    assert f"(pid {worker.pid}) was killed by SIGKILL" in found.culprit
    assert "ours.recv()" in found.location.source


HOLDS_THE_GIL = """
import ctypes, threading, time
def wake():
    print(threading.get_native_id(), flush=True)
    while True:
        time.sleep(0.05)
threading.Thread(target=wake).start()
input()
for step in range(10):
    ctypes.PyDLL(None).sleep(600)
"""


@pytest.mark.parametrize("is_stopped", [False, True])
def test_the_reporter_records_a_held_gil_but_not_a_stopped_process(spawn, is_stopped):
    path = Path(script(HOLDS_THE_GIL)).absolute()
    child = spawn([sys.executable, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    monitor = int(child.stdout.readline())
    child.stdin.write(b"\n")
    child.stdin.flush()
    if is_stopped:
        child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOWAIT)
    file = Path("journal-a.jsonl")
    records = [Process("job", "elsewhere", 1, 0), *(Window(n + 1, 1, 10, 10) for n in range(10))]
    file.write_bytes(b"".join(map(journal.encode, records)))
    loop = [(str(path), "<module>", 10)]
    status = RunStatus(
        "a", "job", str(file), 0, 0, "none", False, False, 0, monitor, True, loop, []
    )
    status, watch = RunStatus(*json.loads(json.dumps(status))), HeldGilWatch(child.pid, 10)
    for now in range(10, 70):
        if not is_stopped and now > 30:
            enough = machine.wakings(child.pid, monitor) + 12
            wait_until(lambda: machine.wakings(child.pid, monitor) > enough)  # noqa: B023
        if watch.is_worth_recording(status, now):
            watch.record(status, journals.read(file), now)
    found = standstill_in(judge("", [journals.read(file)]))
    assert found is None if is_stopped else found.evidence["motion"] == "holds_gil"
