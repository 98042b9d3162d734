"""Reading a thread's stack while it runs, and naming the place that it is in."""

import io
import logging
import sys

from sacred.stdout_capturing import TeeingStreamProxy
from support import execute, script

from sacred_guard.monitor.frames import frames_from
from sacred_guard.monitor.stacks import StackSampler


def test_no_collection_lets_a_thread_run_on_while_its_frames_are_read():
    body = """
    import gc, sys, threading, time
    from sacred_guard.monitor.frames import frames_of

    def descend(depth):
        return descend(depth - 1) if depth else time.sleep(0)

    def train():
        while not done:
            descend(30)

    def on_collection(phase, info):
        if sys._getframe(1).f_code.co_name == "frames_from":
            interrupted.append(phase)

    done, interrupted, names = False, [], set()
    thread = threading.Thread(target=train)
    thread.start()
    gc.callbacks.append(on_collection)
    gc.set_threshold(1)
    while len(names) < 2:
        for _ in range(200):
            time.sleep(0.0001)
            names |= {frame.f_code.co_name for frame in frames_of(thread.ident)}
    gc.callbacks.clear()
    done = True
    assert {"train", "descend"} <= names and gc.isenabled()
    assert not interrupted or sys.version_info >= (3, 12)
    gc.disable()
    frames_of(threading.get_ident())
    assert not gc.isenabled()
    """
    assert execute(sys.executable, script(body)).stderr == ""


def test_a_comprehension_or_lambda_is_charged_to_the_running_function_that_has_it():
    def here():
        return StackSampler().site_of(frames_from(sys._getframe(1))).function

    def summarise():
        return [max(here() for _ in "a") for _ in "a"] + [(lambda: here())()]

    def make_callback():
        return lambda: here()

    assert summarise() == ["summarise", "summarise"]
    assert make_callback()() == "<lambda>"


def test_a_captured_print_is_the_users_own_work_and_a_loggers_write_is_not():
    kinds = []

    class Terminal(io.StringIO):
        def write(self, text):
            kinds.append(StackSampler().site_of(frames_from(sys._getframe(1))).kind)

    stream = TeeingStreamProxy(Terminal(), io.StringIO())
    print("step", end="", file=stream)
    assert "logging" not in kinds
    logging.StreamHandler(stream).emit(logging.makeLogRecord({"msg": "step"}))
    assert kinds[-1] == "logging"
