"""System files that stay open while a run is measured."""

import ctypes
import os
import threading

import pytest

from sacred_guard.system import files, machine, processes


@pytest.fixture
def keeping():
    files.keep_open_for(keeper := object())
    yield keeper
    files.release(keeper)


def open_numbers():
    return set(map(int, os.listdir("/proc/self/fd")))


def test_a_kept_file_gives_fresh_figures_and_is_not_counted_as_the_programs(keeping):
    before, counted = processes.status_of(os.getpid()), processes.descriptors(os.getpid())
    ballast = b"x" * 50_000_000
    assert processes.status_of(os.getpid()).rss_bytes > before.rss_bytes + len(ballast) / 2
    assert files.kept_numbers() <= open_numbers()
    assert f"/proc/{os.getpid()}/status" in files._kept
    assert files.kept_numbers().isdisjoint(counted)


def test_a_kept_file_that_native_code_closes_is_opened_again(keeping):
    machine.steal_seconds()
    ctypes.CDLL(None).close(files._kept["/proc/stat"].number)
    assert machine.steal_seconds() is not None
    assert files.kept_numbers() <= open_numbers()


def test_ever_new_training_threads_leak_no_files_and_none_outlasts_the_run(keeping):
    before = open_numbers()
    for _ in range(40):
        thread = threading.Thread(target=lambda: machine.ThreadMeter().times())
        thread.start()
        thread.join()
    assert 0 < len(open_numbers() - before) <= 8
    files.release(keeping)
    machine.steal_seconds()
    assert open_numbers() <= before


def test_a_forked_child_reads_its_own_figures(keeping):
    parents = files.read_text("/proc/self/stat", often=True)
    if not (pid := os.fork()):
        os._exit(int(files.read_text("/proc/self/stat", often=True).split()[0]) != os.getpid())
    assert os.waitpid(pid, 0)[1] == 0 and int(parents.split()[0]) == os.getpid()
