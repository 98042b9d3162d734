"""Each way in which stock Sacred loses or damages what a run logs to files, provoked for real."""

import gc
import json
import os
import shutil
import signal
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest
from sacred.observers import FileStorageObserver, QueueObserver, RunObserver
from sacred.utils import apply_backspaces_and_linefeeds
from support import (
    EXPERIMENT,
    GUARD,
    RUN,
    beat,
    command,
    execute,
    full_disk,
    guard_run,
    run_experiment,
    run_guarded,
    saved,
    script,
    values_of,
    wait_until,
)

import sacred_guard
from sacred_guard import GuardObserver, History

UNTIL_KILLED = """
@ex.main
def train(_run):
    for step in range(10**6):
        _run.log_scalar("loss", step)
        _run.info.setdefault("returns", []).append(step)
        print(step)
        time.sleep(0.001)
        if step == 400:
            _run._emit_heartbeat()
            _run.add_artifact(__file__)  # Returns once what was queued is on disk.
            open("ready", "w").close()
ex.run(options={"--beat-interval": 0.02, "--capture": "sys"})
"""


def log(run, steps):
    for step in steps:
        run.log_scalar("loss", step)


def test_a_beat_handles_only_what_is_new():
    class Counted:
        encoded = 0

        def __getstate__(self):
            Counted.encoded += sys._getframe(1).f_globals["__name__"].startswith("jsonpickle")
            return {}

    filtered = []

    def text_filter(text):
        filtered.append(len(text))
        return text

    def body(run):
        run.info["items"] = [Counted() for _ in range(500)]
        log(run, range(10_000))
        print("old line\n" * 10_000)
        beat(run)
        run.add_artifact(__file__)
        size, Counted.encoded, filtered[:] = (RUN / "guard/metrics.log").stat().st_size, 0, []
        run.info["items"].append(1)
        log(run, [1])
        print("new line")
        beat(run)
        run.add_artifact(__file__)
        assert 0 < (RUN / "guard/metrics.log").stat().st_size - size < 300
        assert Counted.encoded == 0 and filtered == [len("new line\n")]

    run_guarded(body, text_filter=text_filter)


def test_points_and_output_leave_memory_without_a_beat():
    def body(run):
        log(run, range(5_000))
        for _ in range(20_000):
            print("x" * 99)
        wait_until(lambda: (RUN / "guard/metrics.log").stat().st_size > 100_000)
        wait_until(lambda: (RUN / "cout.txt").stat().st_size > 1_000_000)

    run = run_guarded(body, settings={"pending_points": 100, "output_tail_chars": 200})
    assert run.captured_out == ("x" * 99 + "\n") * 2
    assert saved("cout.txt") == ("x" * 99 + "\n") * 20_000 and len(values_of("loss")) == 5_000


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_files_are_always_valid_and_repair_restores_a_killed_run(spawn, capsys, ending):
    with open(os.devnull, "w") as nowhere:
        process = spawn([*GUARD, "run", script(EXPERIMENT, UNTIL_KILLED)], stdout=nowhere)
    wait_until((RUN / "metrics.json").exists)
    wait_until(
        lambda: [json.loads(p.read_bytes()) for p in RUN.glob("*.json")] and Path("ready").exists()
    )
    code, _, errors = command(capsys, "repair", RUN)
    assert code == 2 and "still alive" in errors
    process.send_signal(ending)
    process.wait()
    assert sacred_guard.check(RUN).runs[0].timeline.windows

    assert command(capsys, "repair", RUN)[0] == 0
    assert values_of("loss")[:401] == saved("info.json")["returns"][:401] == list(range(401))
    assert "\n400\n" in saved("cout.txt")
    repaired = saved("metrics.json")
    assert "nothing to repair" in command(capsys, "repair", RUN)[1]
    assert saved("metrics.json") == repaired


def test_os_exit_in_mid_run_saves_everything():
    body = """
    @ex.main
    def train(_run):
        _run.log_scalar("loss", 1)
        _run.info["best"] = 2
        print("last words")
        os._exit(3)
    ex.run(options={"--capture": "sys"})
    """
    guard_run(script(EXPERIMENT, body), code=3)
    assert values_of("loss") == [1] and saved("info.json") == {"best": 2}
    assert "last words" in saved("cout.txt")


def test_a_slow_last_beat_ends_before_the_next_run_begins():
    class Slow(RunObserver):
        def heartbeat_event(self, info, **_):
            time.sleep(2.2 * (info["run"] == 1))

    observers = Slow(), FileStorageObserver("runs"), GuardObserver()
    for number in (1, 2):
        run_experiment(lambda run, n=number: (run.info.update(run=n), log(run, [n])), *observers)
    for number in (1, 2):
        folder = f"runs/{number}"
        assert values_of("loss", folder) == [number] and saved("info.json", folder) == {
            "run": number
        }
        assert saved("run.json", folder)["status"] == "COMPLETED"
    assert len(sacred_guard.check("runs").runs) == 2


def test_runs_on_two_threads_stay_apart():
    both_began = threading.Barrier(2, timeout=30)

    def train(name):
        run_guarded(
            lambda run: (both_began.wait(), run.log_scalar(name, 1), both_began.wait()),
            folder=name,
            capture="no",
        )

    threads = [threading.Thread(target=train, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [list(saved("metrics.json", f"{name}/1")) for name in "ab"] == [["a"], ["b"]]


@pytest.mark.parametrize("capture", ["sys", "fd"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", "COMPLETED"), ("1 / 0", "FAILED"), ("raise KeyboardInterrupt", "INTERRUPTED")],
)
def test_the_last_output_and_metrics_are_kept(capture, ending, status):
    body = f"""
    @ex.main
    def train(_run):
        _run.log_scalar("loss", 1)
        print("last words")
        {ending}
    try:
        ex.run(options={{"--capture": "{capture}"}})
    except BaseException:
        pass
    """
    guard_run(script(EXPERIMENT, body))
    assert saved("run.json")["status"] == status
    assert values_of("loss") == [1] and saved("cout.txt").count("last words") == 1


def test_a_character_split_between_two_reads_is_whole():
    body = """
    @ex.main
    def train(_run):
        os.write(1, "✓".encode()[:2])
        while b"\\xe2" not in open(_run._output_file.buffer.name, "rb").read():
            time.sleep(0.01)
        _run._emit_heartbeat()
        os.write(1, "✓".encode()[2:])
    # Sacred's own messages come through another pipe, and could land between the two parts.
    ex.run(options={"--capture": "fd", "--loglevel": "ERROR"})
    """
    guard_run(script(EXPERIMENT, body), PYTHONUTF8="1")
    assert "✓" in saved("cout.txt") and saved("run.json")["status"] == "COMPLETED"


def test_a_progress_bar_may_span_beats():
    def body(run):
        for done in (0, 50, 100):
            print(f"\r{done:3}% ✓", end="")
            beat(run)
        print("\nfinished")

    run_guarded(body, text_filter=apply_backspaces_and_linefeeds)
    assert saved("cout.txt") == "100% ✓\nfinished\n"


def test_metrics_are_saved_with_no_heartbeat():
    run_guarded(lambda run: log(run, range(3)), beat=0)
    assert values_of("loss") == [0, 1, 2]


def test_a_tensor_is_saved_as_its_number_and_let_go():
    torch = pytest.importorskip("torch")

    def body(run):
        activation = torch.full((1,), 2.0)
        alive = weakref.ref(activation)
        run.log_scalar("loss", torch.ones(1, requires_grad=True) * activation, torch.tensor(4))
        del activation
        gc.collect()
        assert alive() is None

    run_guarded(body)
    assert values_of("loss") == [2.0] and saved("metrics.json")["loss"]["steps"] == [4]


def test_a_name_that_is_not_text_is_saved_once():
    def body(run):
        for step in range(5):
            run.log_scalar(7, step)
            beat(run)

    run_guarded(body)
    assert [series["values"] for series in saved("metrics.json").values()] == [[0, 1, 2, 3, 4]]


def test_info_may_change_during_a_beat():
    def body(run):
        table = run.info["table"] = {}
        for key in range(30_000):
            table[str(key)] = [key]
            table.pop(str(key - 500), None)
            if key % 300 == 0:
                time.sleep(0.001)

    run = run_guarded(body, beat=0.001)
    assert not run._failed_observers and saved("info.json") == run.info


def test_a_full_disk_is_reported_and_caught_up_with(problems):
    def body(run):
        with full_disk():
            log(run, range(100))
            run.info["best"] = 1
            beat(run)
            wait_until(lambda: problems)
            log(run, range(100, 200))
            beat(run)
        print("recovered")

    run = run_guarded(body)
    assert not run._failed_observers and saved("run.json")["status"] == "COMPLETED"
    assert values_of("loss") == list(range(200)) and saved("info.json") == {"best": 1}
    assert "cannot write to" in " ".join(sacred_guard.check(RUN).runs[0].problems)


def test_past_the_outage_limit_the_loss_is_named_exactly(problems):
    def body(run):
        with full_disk():
            log(run, range(10))
            beat(run)
            wait_until(lambda: any(place.startswith("outage") for place in list(problems)))
            log(run, range(10, 5010))
            beat(run)

    run_guarded(body, settings={"outage_mb": 0.01})
    assert values_of("loss") == list(range(10))
    assert "5000 points of 'loss' between steps 10 and 5009" in " ".join(problems.values())


@pytest.mark.parametrize("is_made_again", [False, True])
def test_points_that_go_with_a_removed_folder_are_counted(problems, is_made_again):
    def body(run):
        log(run, range(10))
        beat(run)
        shutil.rmtree(RUN)
        if is_made_again:
            RUN.mkdir()
        log(run, range(10, 30))

    run_guarded(body)
    if is_made_again:
        assert values_of("loss") == list(range(30)) and "lost" not in str(problems)
    else:
        assert "was removed: 30 points of 'loss' between steps 0 and 29" in str(problems)


@pytest.mark.parametrize("watch_only", [False, True])
def test_a_program_may_close_every_descriptor(watch_only):
    body = f"""
    from sacred_guard import GuardObserver, History
    ex.observers.append(GuardObserver(watch_only={watch_only}))
    @ex.main
    def train(_run):
        history = History(keep=5)
        for step in range(200):
            if step == 100:
                _run._emit_heartbeat()
                os.closerange(3, 4096)
                notes.extend(open(f"notes{{n}}", "w") for n in range(20))
            _run.log_scalar("loss", step)
            history.append(step)
            print(step)
        if not (pid := os.fork()):
            _run.log_scalar("child", 1)
            os._exit(0)
        os.waitpid(pid, 0)
        assert history == list(range(200))
    notes = []
    ex.run(options={{"--capture": "sys"}})
    for file in notes:
        file.write("mine")
        file.close()
    """
    execute(sys.executable, script(EXPERIMENT, body))
    assert values_of("loss") == list(range(200)) and (watch_only or values_of("child") == [1])
    assert "".join(f"{step}\n" for step in range(200)) in saved("cout.txt")
    assert [path.read_text() for path in Path().glob("notes*")] == ["mine"] * 20


def test_a_stalled_disk_does_not_hold_up_training():
    def body(run):
        # Opening a pipe that nobody reads blocks, as a hung network disk does.
        blocked = RUN / "guard" / f"run.json.{os.getpid()}.tmp"
        run.add_artifact(__file__)
        os.mkfifo(blocked)
        beat(run)
        log(run, range(3_000))
        beat(run)
        assert blocked.is_fifo()
        blocked.rename("pipe")
        blocked.touch()
        threading.Thread(target=Path("pipe").read_bytes).start()

    run_guarded(body, settings={"pending_points": 100})
    assert values_of("loss") == list(range(3_000)) and saved("run.json")["status"] == "COMPLETED"


def test_no_point_from_any_thread_is_lost():
    def body(run):
        threads = [threading.Thread(target=log, args=(run, range(n, 20_000, 4))) for n in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    run_guarded(body, beat=0.005, settings={"pending_points": 300})
    assert sorted(values_of("loss")) == list(range(20_000))


def test_forked_children_neither_hang_nor_go_missing():
    body = """
    @ex.main
    def train(_run):
        for child in range(30):
            _run.log_scalar("parent", child)
            if not (pid := os.fork()):
                _run.log_scalar("child", child, child)
                print(f"from child {child}")
                os._exit(0)
            os.waitpid(pid, 0)
    ex.run(options={"--beat-interval": 0.001, "--capture": "sys"})
    """
    guard_run(script(EXPERIMENT, body))
    assert values_of("child") == values_of("parent") == list(range(30))
    assert saved("cout.txt").count("from child") == 30


def test_a_queued_file_observer_ends():
    run_experiment(
        lambda run: log(run, range(5)),
        QueueObserver(FileStorageObserver("runs"), interval=0.01),
        GuardObserver(),
    )
    assert values_of("loss") == list(range(5)) and saved("run.json")["status"] == "COMPLETED"


def test_a_queues_backlog_is_capped_and_nothing_is_dropped():
    may_work, received = threading.Event(), []

    class Stuck(RunObserver):
        def log_metrics(self, metrics_by_name, info):
            may_work.wait()
            received.extend(metrics_by_name["loss"]["values"])

    def body(run):
        for step in range(200):
            log(run, [step])
            beat(run)
        backlog = queued._queue.qsize()
        may_work.set()
        return backlog

    queued = QueueObserver(Stuck(), interval=0.01)
    assert run_guarded(body, queued, settings={"queue_backlog": 5}).result <= 5
    assert received == list(range(200))


def test_cap_info_caps_long_lists_but_none_with_an_alias():
    def body(run):
        alias = run.info["aliased"] = []
        for step in range(500):
            run.info.setdefault("returns", []).append(step)
            alias.append(step)
            if step % 50 == 0:
                beat(run)
        assert (type(run.info["returns"]), type(run.info["aliased"])) == (History, list)

    run_guarded(body, settings={"cap_info": True, "history_items": 10})
    assert saved("info.json") == {"aliased": list(range(500)), "returns": list(range(500))}
