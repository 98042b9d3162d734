"""What a signal handler raises reaches the program, wherever it lands, and costs no point."""

import functools
import itertools
import signal
import sys

import pytest
from support import beat, run_guarded, saved, values_of

from sacred_guard import History
from sacred_guard.runtime.boundary import Boundary, Ignoring, tracebacks
from sacred_guard.runtime.threads import sheltered


def plain_handler(number, frame):
    raise TimeoutError


def forgetful_handler(number, frame):
    del number, frame
    raise TimeoutError


def handler_that_removes_itself(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise TimeoutError


class Limit:
    def __call__(self, number, frame):
        del frame
        raise TimeoutError

    def method(self, number, frame):
        forgetful_handler(number, None)


@pytest.fixture(autouse=True)
def restored_handler():
    before = signal.getsignal(signal.SIGUSR1)
    yield
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("guard", [Boundary("testing"), Ignoring(OSError)])
@pytest.mark.parametrize(
    "handler",
    [
        plain_handler,
        forgetful_handler,
        handler_that_removes_itself,
        functools.partial(forgetful_handler),
        Limit(),
        Limit().method,
    ],
)
def test_a_handlers_exception_crosses_the_boundary(guard, handler):
    signal.signal(signal.SIGUSR1, handler)
    with pytest.raises(TimeoutError), guard:
        signal.raise_signal(signal.SIGUSR1)


def test_the_guards_own_exception_does_not_and_keeps_its_traceback(problems):
    signal.signal(signal.SIGUSR1, plain_handler)
    with Boundary("dividing"):
        divmod(1, 0)
    assert "ZeroDivisionError" in problems["dividing"] and "divmod(1, 0)" in tracebacks["dividing"]


def test_sheltered_work_returns_or_raises_as_a_call_does():
    assert sheltered(lambda: 7) == 7
    with pytest.raises(ZeroDivisionError):
        sheltered(lambda: 1 / 0)


def interrupted_at_every_turn(work):
    """Yields whether `work` returned, with the handler raising at its 1st, 2nd... call or return.

    Those are the places at which Python runs a handler. It ends once `work` has outrun the count.
    """
    signal.signal(signal.SIGUSR1, plain_handler)
    for turn in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, argument, turn=turn, events=events):
            if event in ("call", "c_return") and next(events) == turn:
                signal.raise_signal(signal.SIGUSR1)

        try:
            sys.setprofile(interrupt)
            work()
            sys.setprofile(None)
        except TimeoutError:
            sys.setprofile(None)
            yield False
        else:
            assert next(events) <= turn, "the handler's exception was swallowed"
            yield True
            return


def test_an_interrupt_anywhere_in_log_scalar_costs_no_point_that_was_logged():
    steps, returned = itertools.count(), []

    def body(run):
        def log_two():
            for _ in range(2):
                run.log_scalar("loss", float(step := next(steps)), step)
                returned.append(step)

        assert len(list(interrupted_at_every_turn(log_two))) > 5

    run_guarded(body, settings={"pending_points": 1})
    series = saved("metrics.json")["loss"]
    assert series["steps"] == series["values"] == sorted(set(series["steps"]))
    assert set(returned) <= set(series["steps"])


def test_an_interrupt_anywhere_in_a_beat_loses_and_doubles_nothing():
    def body(run):
        steps = itertools.count()
        run.log_scalar("loss", next(steps))
        for _ in interrupted_at_every_turn(lambda: beat(run)):
            run.log_scalar("loss", next(steps))
        return next(steps)

    assert list(range(run_guarded(body).result)) == values_of("loss")


def test_an_interrupt_anywhere_in_a_spill_leaves_a_history_whole():
    history, items, returned = History(keep=1), itertools.count(), []

    def append():
        history.append(item := next(items))
        returned.append(item)

    for _ in itertools.islice(interrupted_at_every_turn(append), 200):
        append()
    assert list(history) == sorted(set(history)) and set(returned) <= set(history)
