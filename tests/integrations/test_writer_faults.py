"""The TensorBoard writers under signals, kills, forks, moved folders and failing disks."""

import ctypes
import errno
import itertools
import os
import resource
import shutil
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import full_disk, wait_until
from support.event_files import ENDINGS, in_child, interrupted_at, log_steps, steps

import sacred_guard
from sacred_guard.integrations.tensorboard import short_path
from sacred_guard.storage.events import appender, backlog, disks


@pytest.fixture(params=["local", "network"])
def disk(request, monkeypatch):
    """The guard takes any file system that it does not know to be reached over a network."""
    kinds = {"local": disks.LOCAL_FILE_SYSTEMS, "network": set()}
    monkeypatch.setattr(disks, "LOCAL_FILE_SYSTEMS", kinds[request.param])
    monkeypatch.setattr(disks, "_by_device", {})
    monkeypatch.setattr(backlog, "_backlogs", {})  # Or their losses are reported at exit.
    return request.param


def file_in(folder):
    (path,) = Path(folder).glob("*tfevents*")
    return path


@pytest.mark.parametrize("value", [1.0, True], ids=["short path", "library's path"])
def test_a_handlers_exception_arrives_from_any_line_and_costs_no_point(library, disk, value):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        for line in itertools.count():
            writer.add_scalar("loss", value, line)
            if not interrupted_at(
                line,
                lambda: (writer.add_scalar("cut short", value, 0), writer.flush()),
                lambda module: module.startswith(
                    ("sacred_guard.integrations", "sacred_guard.storage", "tensorboard")
                ),
            ):
                break
    assert line > 50 and steps("events") == list(range(line + 1))


def test_a_handlers_exception_arrives_while_a_writer_opens_or_closes(library):
    def use_once():
        with library.SummaryWriter(f"events{line}") as writer:
            writer.add_scalars("group", {"a": 1.0}, 0)

    sacred_guard.install(out="journal")
    counted = ("sacred_guard.integrations", "sacred_guard.storage.events.appender")
    for line in itertools.count(step=3):
        if not interrupted_at(line, use_once, lambda module: module.startswith(counted)):
            break
    assert line > 100


def test_a_folder_can_be_removed_as_soon_as_its_writer_is_closed(library):
    sacred_guard.install()
    for trial in range(20):
        with library.SummaryWriter(f"sweep/{trial}") as writer:
            log_steps(writer, range(3))
        shutil.rmtree(f"sweep/{trial}")
    sacred_guard.uninstall()
    assert os.listdir("sweep") == []


def test_a_handler_may_log_and_flush_in_the_middle_of_any_call(library, disk):
    def handler(*_):
        writer.add_scalar("handled", True, next(handled))
        writer.flush()

    def log():
        signal.signal(signal.SIGUSR1, handler)
        writer.add_scalar("loss", True, line)

    sacred_guard.install()
    handled = itertools.count()
    with library.SummaryWriter("events") as writer:
        for line in range(40):
            interrupted_at(line, log, lambda module: module.startswith(("sacred_g", "tensorb")))
    assert steps("events") == steps("events", "handled") == list(range(40))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_that_ends_abruptly_leaves_what_stock_would(library, disk, ending, monkeypatch):
    # A busy machine must not pass for a disk that has stopped answering.
    monkeypatch.setattr(backlog, "_BRIEF_WAIT_SECONDS", 60)
    monkeypatch.setattr(disks, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(appender, "_SLOW_WRITE_SECONDS", 60)

    def work():
        log_steps(library.SummaryWriter("events"), range(200))
        ENDINGS[ending]()

    sacred_guard.install()
    in_child(work)
    saved = steps("events")
    in_stocks_queue = 11 if disk == "network" and ending.startswith("SIG") else 0
    assert saved == list(range(len(saved))) and len(saved) >= 200 - in_stocks_queue


def test_a_forked_child_shares_the_file_and_repeats_nothing(library, disk):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        log_steps(writer, range(5))
        assert in_child(lambda: log_steps(writer, range(100), "child")) == 0
        log_steps(writer, range(5, 10))
    assert steps("events") == list(range(10)) and steps("events", "child") == list(range(100))


def test_a_renamed_folder_keeps_its_writer(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        log_steps(writer, range(3))
        writer.flush()
        os.rename("events", "finished")
        log_steps(writer, range(3, 6))
    sacred_guard.uninstall()
    assert steps("finished") == list(range(6)) and not Path("events").exists()


def test_a_change_of_working_folder_moves_nothing(library, disk, monkeypatch, tmp_path):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        monkeypatch.chdir("events")
        log_steps(writer, range(3))
    assert steps(tmp_path / "events") == [0, 1, 2]


def test_a_removed_folder_is_no_outage_and_touches_no_other(library, disk, problems):
    sacred_guard.install()
    with library.SummaryWriter("pruned") as pruned, library.SummaryWriter("kept") as kept:
        pruned.flush()
        shutil.rmtree("pruned")
        log_steps(pruned, range(50))
        log_steps(kept, range(50))
    assert steps("kept") == list(range(50)) and not Path("pruned").exists()
    assert "retried" not in str(problems)
    # As with the stock writers, only torch's notices: tensorboardX's has its file open.
    assert ("pruned are dropped" in str(problems)) == (library.__name__ != "tensorboardX")


@pytest.mark.parametrize(
    ("suffix", "code"), [("/no/such", errno.ENOENT), ("x" * 300, errno.ENAMETOOLONG)]
)
def test_a_file_that_cannot_be_made_raises_as_it_does_without_the_guard(library, suffix, code):
    sacred_guard.install()
    with pytest.raises(OSError) as raised:
        library.SummaryWriter("events", filename_suffix=suffix)
    assert raised.value.errno == code


def test_a_failure_of_the_guards_own_leaves_the_writer_working(library, monkeypatch, problems):
    monkeypatch.setattr(disks, "_by_device", {})
    monkeypatch.setattr(psutil, "disk_partitions", None)
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        log_steps(writer, range(3))
    assert steps("events") == [0, 1, 2] and "finding the kind of a disk" in problems


def test_a_full_disk_neither_hangs_nor_loses(library, disk, problems):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        with full_disk():
            log_steps(writer, range(100))
            writer.flush()
            wait_until(lambda: "cannot write to the TensorBoard" in str(problems))
        log_steps(writer, range(100, 200))
    wait_until(lambda: steps("events") == list(range(200)))


def test_a_disk_that_stays_full_keeps_whole_records_and_the_loss_is_exact(library):
    def work():
        writer = library.SummaryWriter("events")
        room = file_in("events").stat().st_size + 100  # Two records and a part of a third.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        log_steps(writer, range(1, 301))
        sacred_guard.runtime.boundary.log.warning = lambda _, text: os.write(told, text.encode())

    heard, told = os.pipe()
    sacred_guard.install(exit_wait_seconds=0, outage_mb=0.01)
    assert in_child(work) == 0
    os.close(told)
    with open(heard) as messages:
        assert "298 events in" in messages.read()
    assert steps("events") == [1, 2]


def test_a_stalled_file_blocks_no_call_and_no_other_folder(problems):
    library = pytest.importorskip("torch.utils.tensorboard")
    sacred_guard.install()
    with library.SummaryWriter("events") as writer, library.SummaryWriter("other") as other:
        path = file_in("events")
        received = path.read_bytes()
        path.unlink()
        os.mkfifo(path)  # Opening it blocks until it is read.
        log_steps(writer, range(1_000))
        log_steps(other, range(10))
        assert steps("other") == list(range(10))
        while received.count(b"loss") < 1_000:
            received += path.read_bytes()
    path.unlink()
    path.write_bytes(received)
    assert steps("events") == list(range(1_000))


def test_a_disk_that_turns_slow_is_left_to_a_thread_until_it_recovers(library, monkeypatch):
    def write(number, data, real_write=os.write):
        if os.path.samestat(os.fstat(number), file_in("events").stat()):
            writers.append(sacred_guard.runtime.threads.is_guards_thread())
            clock[0] += delay
        return real_write(number, data)

    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        clock, writers = [0.0], []
        for module in (appender, short_path):
            monkeypatch.setattr(module, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(os, "write", write)
        for step, delay in enumerate([0, 1, 1, 1, 1, 0, 0]):  # noqa: B007
            log_steps(writer, [step])
            writer.flush()
    assert writers == [False, False, False, True, True, True, False]
    assert steps("events") == list(range(7))


def test_a_frozen_disk_does_not_block_the_call_that_meets_it(library, monkeypatch):
    def once_thawed(call):
        def blocked(*args):
            if sacred_guard.runtime.threads.is_guards_thread():
                thawed.wait()
            assert thawed.is_set(), "the program's own thread would be blocked here"
            return call(*args)

        return blocked

    sacred_guard.install()
    thawed = threading.Event()
    with library.SummaryWriter("events") as writer, library.SummaryWriter("other") as other:
        time.sleep(0.2)  # The update during which the disk freezes.
        for name in ("write", "utime"):
            monkeypatch.setattr(os, name, once_thawed(getattr(os, name)))
        try:
            log_steps(writer, range(100))
            log_steps(other, range(100))
        finally:
            thawed.set()
    assert steps("events") == steps("other") == list(range(100))


def test_a_healthy_disk_has_the_first_point_after_a_pause_when_its_call_returns(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        time.sleep(0.2)
        size = file_in("events").stat().st_size
        log_steps(writer, [0])
        assert file_in("events").stat().st_size > size


def close_natively():
    for file in psutil.Process().open_files():
        if "tfevents" in file.path:
            ctypes.CDLL(None).close(file.fd)


@pytest.mark.parametrize("close", [lambda: os.closerange(3, 4096), close_natively], ids=["os", "C"])
def test_closing_every_descriptor_loses_no_point_and_harms_no_new_file(library, disk, close):
    def work():
        with library.SummaryWriter("events") as writer:
            log_steps(writer, range(5))
            writer.flush()
            close()
            for number in range(40):
                os.open(f"own{number}", os.O_WRONLY | os.O_CREAT)
            log_steps(writer, range(5, 10))

    sacred_guard.install()
    assert in_child(work) == 0
    assert steps("events") == list(range(10))
    assert {path.read_bytes() for path in Path().glob("own*")} == {b""}


def test_writers_that_are_dropped_unclosed_leak_no_descriptor_and_lose_no_point(library):
    sacred_guard.install()
    before = psutil.Process().num_fds()
    for trial in range(60):
        writer = library.SummaryWriter(f"sweep/{trial}")
        writer.add_scalars("group", {"a": 1.0}, 0)
        log_steps(writer, range(3))
    assert psutil.Process().num_fds() - before < 30
    assert all(steps(f"sweep/{trial}") == [0, 1, 2] for trial in range(60))


def test_the_points_lost_with_a_removed_folder_are_counted(capfd):
    def work():
        sacred_guard.runtime.boundary.log.warning = lambda _, text: os.write(2, text.encode())
        writer = library.SummaryWriter("pruned")
        shutil.rmtree("pruned")
        log_steps(writer, range(50))

    library = pytest.importorskip("torch.utils.tensorboard")
    sacred_guard.install()
    assert in_child(work) == 0
    assert "50 events in" in capfd.readouterr().err
