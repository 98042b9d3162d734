"""The patches of Python's own functions change nothing for the program, and store no secret."""

import pickle
import sys
import threading
from unittest import mock

import sacred_guard
from sacred_guard import journal
from sacred_guard.monitor.silence import deaths
from sacred_guard.stacks.frames import own_stack
from sacred_guard.stacks.reader import StackReader

BUILT_IN_EXIT = sys.exit  # A run of wandb in an earlier test replaces it for good.


def test_a_mock_of_sys_exit_is_called_and_returns_as_without_the_guard():
    with mock.patch("sys.exit", return_value="went on") as fake:
        sacred_guard.install()
        assert sys.exit(3) == "went on"
        sacred_guard.uninstall()
    fake.assert_called_once_with(3)


def test_the_stand_ins_for_built_in_functions_are_pickled_by_name(monkeypatch):
    monkeypatch.setattr(sys, "exit", BUILT_IN_EXIT)
    monkeypatch.setattr(threading, "excepthook", __import__("_thread")._excepthook)
    sacred_guard.install()
    for function in (sys.exit, threading.excepthook):
        assert pickle.loads(pickle.dumps(function)) is function
    sacred_guard.uninstall()


def test_the_wait_for_a_thread_to_start_belongs_to_the_line_that_starts_it():
    stacks, thread = [], threading.Thread(target=int)
    sacred_guard.install()
    with mock.patch.object(thread._started, "wait", lambda: stacks.append(own_stack()[1:])):
        thread.start()
    site = StackReader().site(stacks[0])
    assert (site.kind, site.file) == ("code", "test_patched_python.py")


def test_a_password_is_masked_before_the_error_of_a_thread_is_cut_short():
    deaths.note_thread("loader", OSError(f"{'.' * 165} mongodb://ann:hunter2hunter2@db"), None)
    (death,) = [each for each in deaths.before(0) if each.name == "loader"]
    deaths._deaths.clear()
    assert b"hunter" not in journal.line_of("facts", death=death)
