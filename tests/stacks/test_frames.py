"""Reading a thread's stack while it runs, and naming the place that it is in."""

import concurrent.futures
import gc
import io
import logging
import sys
import threading
import time
import types

import pytest
from sacred.stdout_capturing import TeeingStreamProxy
from support import execute, script, wait_until

from sacred_guard.monitor.sampling import sampler as stacks
from sacred_guard.monitor.sampling.sampler import StackReader, StackSampler
from sacred_guard.monitor.updates.collector import CollectorTimer
from sacred_guard.stacks.frames import Call, stack_of
from sacred_guard.stacks.sites import site_of


def here(skipped=3):
    """The site of the caller."""
    return StackReader().site(stack_of(threading.get_ident())[skipped:])


def test_reading_a_stack_keeps_no_variable_alive_and_leaves_the_collector_as_it_was():
    body = """
    import gc, sys, threading, time
    from sacred_guard.stacks.frames import stack_of

    def descend(thing, depth):
        return descend(thing, depth - 1) if depth else time.sleep(0)

    def watch():
        while len(stacks) < 3_000:
            stacks.append(stack_of(threading.main_thread().ident))

    stacks, thing, counts = [], object(), set()
    gc.callbacks.append(lambda *_: time.sleep(0))  # Each collection lets the other thread run.
    gc.set_threshold(20)
    sys.setswitchinterval(1e-5)
    usual, thread = sys.getrefcount(thing), threading.Thread(target=watch)
    thread.start()
    while thread.is_alive():
        descend(thing, 30)
        counts.add(sys.getrefcount(thing))
    assert counts == {usual} and gc.isenabled()
    assert "descend" in {code.co_name for stack in stacks for code, _, _ in stack}
    gc.disable()
    assert stack_of(threading.get_ident()) and stack_of(0) == [] and not gc.isenabled()
    """
    assert execute(sys.executable, script(body)).stderr == ""


def test_collections_are_timed_with_no_python_code():
    timer, calls = CollectorTimer(), []
    others, gc.callbacks[:] = gc.callbacks[:-1], gc.callbacks[-1:]
    gc.freeze()  # What other tests have left behind may have finalizers, which are Python code.
    heap = [[] for _ in range(300_000)]
    before, began = timer.seconds(), time.thread_time()
    sys.setprofile(lambda frame, event, _: calls.append(event))
    gc.collect()
    sys.setprofile(None)
    spent = time.thread_time() - began
    gc.unfreeze()
    heap.clear()
    timer.close()
    assert gc.callbacks == []
    gc.callbacks[:] = others
    assert "call" not in calls and spent / 2 < timer.seconds() - before <= spent


def test_a_comprehension_or_lambda_is_charged_to_the_running_function_that_has_it():
    def make_callback():
        return lambda: here().function

    def summarise():
        return [max(here().function for _ in "a") for _ in "a"] + [(lambda: here().function)()]

    assert summarise() == ["summarise", "summarise"]
    assert make_callback()() == "<lambda>"


def test_a_site_has_its_callers():
    def inner():
        return here()

    site, line = inner(), sys._getframe().f_lineno
    assert site.callers[-1] == ("test_a_site_has_its_callers", "test_frames.py", line)


def test_a_captured_print_is_the_users_own_work_and_a_loggers_write_names_its_library():
    sites = []

    class Terminal(io.StringIO):
        def write(self, text):
            sites.append(here(4))

    stream = TeeingStreamProxy(Terminal(), io.StringIO())
    print("step", end="", file=stream)
    assert sites[0].kind == "code"
    logging.StreamHandler(stream).emit(logging.makeLogRecord({"msg": "step"}))
    assert sites[-1].kind == "logging" and sites[-1].callee.startswith("logging")


def test_work_for_the_argument_of_a_log_call_is_recognised():
    found = {}
    writer = numpy = types.SimpleNamespace(add_scalar=max, log=abs)

    def value(name):
        found[name] = here().for_log
        return 1

    def train():
        writer.add_scalar(
            0,
            value("logged"),
        )
        entropy = numpy.log(value("logarithm"))
        value("plain")
        return entropy

    train()
    assert found == {"logged": True, "logarithm": False, "plain": False}


@pytest.mark.parametrize("method", ["record", "log", "log_metrics", "add_scalar", "learn"])
def test_a_method_of_the_users_is_no_log_call_whatever_its_name(method):
    source = f"class Agent:\n  def {method}(self): found.append(here())\nAgent().{method}()"
    program = {"__name__": "__main__", "here": here, "found": []}
    exec(source, program)
    assert not program["found"][0].for_log


@pytest.mark.parametrize(("receiver", "is_logging"), [("wandb", True), ("replay", False)])
def test_the_argument_of_a_method_with_a_common_name_counts_only_for_a_logger(receiver, is_logging):
    module = types.ModuleType(receiver)
    module.log = (found := []).append
    exec("target.log(here())", {"__name__": "__main__", "here": here, "target": module})
    assert found[0].for_log == is_logging


def test_a_log_line_under_which_the_model_learns_is_training():
    reader, library = StackReader(), {"__name__": "torch._tensor"}
    exec("def backward(then): return then()", library)
    writer, found = types.SimpleNamespace(add_scalar=id), []

    def look():
        found.append(reader.site(stack_of(threading.get_ident())[2:]).for_log)

    for step in (look, lambda: library["backward"](look), look):
        writer.add_scalar(step())
    assert found == [True, False, False]


def wait_for_a_command(child, _):
    child.communicate()


def wait_for_a_future(_, future):
    future.result()


@pytest.mark.parametrize(
    "wait, kind", [(wait_for_a_command, "subprocess"), (wait_for_a_future, "waiting")]
)
def test_waiting_has_a_kind_of_its_own(spawn, wait, kind):
    child, future = spawn(["sleep", "60"]), concurrent.futures.Future()
    thread = threading.Thread(target=wait, args=(child, future))
    thread.start()
    while not (site := StackReader().site(stack_of(thread.ident))) or not site.callee:
        time.sleep(0.01)
    child.kill()
    future.set_result(None)
    thread.join()
    assert (site.kind, site.function) == (kind, wait.__name__)


def library(module, name):
    return Call(module, f"{module}.py", name, 1, False)


def users(name):
    return Call("__main__", "train.py", name, 7, True)


@pytest.mark.parametrize(
    "called, kind, callee",
    [
        ([("wandb.sdk.wandb_run", "Run.log")], "logging", "wandb Run.log"),
        ([("mlflow.tracking.fluent", "log_metric")], "logging", "mlflow.log_metric"),
        ([("subprocess", "run"), ("selectors", "select")], "subprocess", "subprocess.run"),
        ([("sb3.vec_env", "step"), ("multiprocessing.connection", "_recv")], "environment", "step"),
    ],
)
def test_a_kind_comes_from_the_library(called, kind, callee):
    site = site_of([*(library(*each) for each in reversed(called)), users("train")])
    assert (site.kind, site.callee, site.waits) == (kind, callee, len(called) > 1)


@pytest.mark.parametrize("name", ["validate_batch", "evaluate", "rollout", "save_checkpoint"])
def test_the_name_of_a_users_function_never_sets_a_kind(name):
    assert site_of([users(name), users("train")]).kind == "code"


class ScriptedSampler(StackSampler):
    """Is given each look's function and wait for the GIL, in place of the machine's."""

    def __init__(self, looks, is_beating=bool):
        super().__init__(StackReader(), lambda seconds: None, is_beating)
        self.looks, self.intervals = iter(looks), set()

    def _look(self, delay, thread):
        self.intervals.add(sys.getswitchinterval())
        function, waited = next(self.looks)
        return [(function.__code__, 1, {"__name__": "__main__"})], waited

    def take(self, count, native_id=None):
        sites = [self.sample(1, 0, native_id=native_id)[0] for _ in range(count)]
        return [(site.function, site.approximate) for site in sites]


def sleep():
    pass


BLIND, DIRECT = (sleep, 0.002), (sleep, 0)


def test_python_too_short_to_be_seen_is_not_blamed_on_the_next_call():
    assert ScriptedSampler([DIRECT, BLIND]).take(2) == [("sleep", False), ("sleep", True)]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads another thread's CPU clock")
def test_a_sleeping_thread_is_not_blamed_for_python_that_another_ran():
    is_over = threading.Event()
    sleeper = threading.Thread(target=is_over.wait, daemon=True)
    sleeper.start()

    def is_seen_exactly(native_id):
        return ScriptedSampler([BLIND]).take(1, native_id) == [("sleep", False)]

    wait_until(lambda: is_seen_exactly(sleeper.native_id))
    is_over.set()
    assert not is_seen_exactly(threading.get_native_id())


@pytest.mark.parametrize("look, is_beating", [(BLIND, True), (DIRECT, False), (BLIND, False)])
def test_the_switch_interval_changes_only_where_that_is_needed_and_hides_no_beat(look, is_beating):
    sampler, usual = ScriptedSampler([look] * 9, lambda: is_beating), sys.getswitchinterval()
    sampler.take(9)
    is_quick = min(sampler.intervals) <= stacks._QUICK_SWITCH_SECONDS
    assert is_quick == (look == BLIND and not is_beating) and sys.getswitchinterval() == usual


@pytest.mark.parametrize("later", [BLIND, DIRECT])
def test_the_switch_interval_is_left_alone_again_once_no_window_waits_for_the_gil(later):
    sampler = ScriptedSampler([BLIND] * 5 + [later] * 35)
    sampler.take(35)
    sampler.intervals.clear()
    sampler.take(5)
    assert (min(sampler.intervals) <= stacks._QUICK_SWITCH_SECONDS) == (later == BLIND)
