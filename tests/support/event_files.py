"""Reads event files back with TensorBoard's own code, and runs writers in forked processes."""

import os
import signal
import sys
import traceback

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from . import wait_until


def scalars(folder, tag):
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    known = tag in events.Tags()["scalars"]
    return [(event.step, event.value) for event in events.Scalars(tag)] if known else []


def steps(folder, tag="loss"):
    return [step for step, _ in scalars(folder, tag)]


def events_in(path):
    return list(LegacyEventFileLoader(str(path)).Load())


def log_steps(writer, numbers, tag="loss"):
    for step in numbers:
        writer.add_scalar(tag, float(step), step)


def in_child(body):
    """Run this in a fork, which costs far less than importing torch again.

    Returns the exit code. The body may end the process in any way, and returning ends it too.
    """
    if not (pid := os.fork()):
        try:
            body()
            os._exit(0)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(1)
    statuses = []

    def has_ended():
        ended, status = os.waitpid(pid, os.WNOHANG)
        statuses.extend([status] * bool(ended))
        return statuses

    try:
        wait_until(has_ended)
    finally:
        if not statuses:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(statuses[0])


#: Ways for a process to end that give the guard no notice, or little.
ENDINGS = {
    "_exit": lambda: os._exit(0),
    "exec": lambda: os.execvp("true", ["true"]),
    "SIGTERM": lambda: signal.raise_signal(signal.SIGTERM),
    "SIGKILL": lambda: signal.raise_signal(signal.SIGKILL),
}


class TimeIsUp(TimeoutError):
    """It is an OSError, so it is the hardest kind to tell from a fault of the disk."""


def interrupted_at(position, call, is_counted):
    """Make the call, with a signal whose handler raises at the given line of those counted.

    Returns False if the call ended before that line.
    """
    lines = iter(range(position, -1, -1))
    raised = []

    def handler(*_):
        raised.append(True)
        raise TimeIsUp

    def trace(frame, event, _):
        if event == "line" and next(lines, None) == 0:
            signal.raise_signal(signal.SIGUSR1)
        return trace if is_counted(frame.f_globals.get("__name__", "")) else None

    previous, tracer = signal.signal(signal.SIGUSR1, handler), sys.gettrace()
    try:
        sys.settrace(trace)
        call()
    except TimeIsUp:
        return True
    finally:
        sys.settrace(tracer)
        signal.signal(signal.SIGUSR1, previous)
    assert not raised, "the handler's exception was swallowed"
    return False
