"""Random programs leave the same files and meet the same exceptions, stock and guarded.

WRITER_PROGRAMS sets how many are tried for each library.
"""

import contextlib
import copy
import enum
import json
import multiprocessing
import os
import pickle
import re
import shutil
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.event_files import ENDINGS, events_in, in_child, interrupted_at

import sacred_guard
from sacred_guard.runtime.boundary import problems, tracebacks


class Name(str, enum.Enum):
    LOSS = "loss"


TAGS = st.one_of(
    st.sampled_from(["loss", "a/b"]),
    st.sampled_from(["", "/a b", "é名", "x" * 200, "\ud800", "a\n", b"raw", None, 5, Name.LOSS]),
    st.text(max_size=3),
)
VALUES = st.one_of(
    st.floats(),
    st.integers(),
    st.floats(width=32).map(np.float32),
    st.sampled_from([2**70, 10**400, 3.4e38, True, None, "1.5", "x", 1j, [1.0], Fraction(1, 3)]),
    st.sampled_from([np.float16(0.1), np.int64(2**62 + 1), np.ones(1), np.ones(2), np.array(2.0)]),
)
STEPS = st.one_of(
    st.integers(0, 300),
    st.sampled_from([None, -1, 2**63 - 1, 2**63, 1.5, True, "7", "x", np.int32(4), np.uint8(9)]),
)
WALLTIMES = st.one_of(st.none(), st.sampled_from([0.0, 12.5, 3, float("nan"), "x", np.float32(1)]))
WRITERS = st.integers(0, 1)
GROUPS = st.dictionaries(st.sampled_from(["p", "q/r"]), VALUES, max_size=2)
POINTS = st.tuples(st.just("add_scalar"), WRITERS, TAGS, VALUES, STEPS, WALLTIMES)
PLAIN_ACTIONS = [
    *("flush", "rotate", "wipe", "close", "hook", "pickle", "replace"),
    *("export", "look_at_dict", "close_beneath"),
]
ACTIONS = st.one_of(
    POINTS,
    st.tuples(st.just("add_scalar"), WRITERS, st.just("loss"), st.floats(-9, 9), STEPS),
    st.tuples(st.just("add_scalars"), WRITERS, st.just("group"), GROUPS, STEPS, WALLTIMES),
    st.tuples(st.just("add_histogram"), WRITERS, TAGS, st.just(np.arange(5.0)), STEPS),
    st.tuples(st.just("add_text"), WRITERS, TAGS, st.text(max_size=3), STEPS),
    st.tuples(st.just("add_hparams"), WRITERS, st.just({"rate": 0.1}), st.just({"score": 1})),
    st.tuples(st.just("interrupt"), WRITERS, st.integers(0, 60)),
    st.tuples(st.just("fork"), WRITERS, st.sampled_from(list(ENDINGS))),
    st.tuples(st.sampled_from(PLAIN_ACTIONS), WRITERS),
)
#: A short run draws few programs, so this one has a point after each action.
EVERY_ACTION = [
    each
    for step, name in enumerate(PLAIN_ACTIONS)
    for each in (
        (name, 0),
        ("add_scalar", 0, "loss", 0.5, step),
        ("add_scalars", 0, "group", {"p": 0.5}, step),
    )
]


class Program:
    """Its methods are the actions that are more than a call of one of the writer's."""

    def __init__(self, module, is_stock):
        self.module, self.is_stock, self.now, self.hooked = module, is_stock, 1.7e9, []
        time.time = lambda: self.now  # File names and wall times can then be compared.
        self.writers = [module.SummaryWriter(f"logs/{n}") for n in range(2)]

    def run(self, actions):
        outcomes = []
        for name, number, *arguments in actions:
            self.now += 1
            try:
                if hasattr(self, name):
                    outcome = getattr(self, name)(self.writers[number], number, *arguments)
                else:
                    outcome = getattr(self.writers[number], name)(*arguments)
            except Exception as error:
                outcome = error
            outcomes.append(repr(outcome))
            for writer in self.writers:
                self.settle(writer)
        return [*outcomes, repr(self.hooked)]

    def settle(self, writer):
        """Let the stock writer's thread finish, so that its files are the best that they can be."""
        for files in (writer.all_writers or {}).values() if self.is_stock else ():
            events = files.event_writer
            if hasattr(events, "_async_writer"):
                events._async_writer._byte_queue.join()
            elif not events._closed:
                events._worker.stop()
                events._ev_writer._py_recordio_writer._writer.flush()
                events._closed = True
                events.reopen()

    def replace(self, writer, number):
        self.writers[number] = self.module.SummaryWriter(f"logs/{number}", purge_step=3)

    def close_beneath(self, writer, number):
        writer.file_writer.close()

    def pickle(self, writer, number):
        try:
            return getattr(pickle.loads(pickle.dumps(writer)), "scalar_dict", None)
        except (TypeError, RuntimeError, AttributeError, pickle.PicklingError):
            return "cannot be pickled"

    def hook(self, writer, number):
        add_event = writer.file_writer.add_event

        def mirror(event, *args):
            self.hooked.append(str(event))
            add_event(event, *args)

        writer.file_writer.add_event = mirror

    def rotate(self, writer, number):
        with self.folders_made_again(number):
            os.rename(f"logs/{number}", f"logs/old{self.now}")

    def wipe(self, writer, number):
        with self.folders_made_again(number):
            shutil.rmtree(f"logs/{number}")

    @contextlib.contextmanager
    def folders_made_again(self, number):
        """Without them torch's own writer dies, which is one of the faults that are corrected."""
        folders = [path for path, _, _ in os.walk(f"logs/{number}") if "guard" not in path]
        yield
        for folder in folders:
            os.makedirs(folder, exist_ok=True)

    def look_at_dict(self, writer, number):
        return copy.deepcopy(writer.scalar_dict)

    def export(self, writer, number):
        writer.export_scalars_to_json("all.json")
        return Path("all.json").read_text()

    def interrupt(self, writer, number, line):
        """The stock writer's locks do not survive a signal, so only its first lines are tried."""
        writer.add_scalar("before", 1.0)
        counted = ("sacred_guard.", self.module.SummaryWriter.__module__)
        interrupted_at(
            line, lambda: writer.add_scalar("interrupted", 1.0), lambda m: m.startswith(counted)
        )
        self.hooked = [event for event in self.hooked if "interrupted" not in event]

    def fork(self, writer, number, ending):
        def log_and_end():
            own = self.module.SummaryWriter(f"logs/child{self.now}")
            own.add_scalar("loss", 1.0, 1)
            own.add_scalar("loss", 2.0, 2)
            self.settle(own)
            ENDINGS[ending]()

        if self.module.__name__ == "tensorboardX" and writer.file_writer:  # Only it allows this.
            sharer = multiprocessing.get_context("fork").Process(
                target=writer.add_scalar, args=("shared", 1.0, 1)
            )
            sharer.start()
            sharer.join()
        return in_child(log_and_end)


def what_it_leaves(module, actions, ending, is_stock):
    def body():
        os.chdir(folder)
        if not is_stock:
            sacred_guard.install(history_items=4)
        outcomes = Program(module, is_stock).run(actions)
        Path("outcomes.json").write_text(json.dumps([*outcomes, *(problems | tracebacks).values()]))
        ENDINGS[ending]()

    with tempfile.TemporaryDirectory(dir=".") as folder:
        code = in_child(body)
        files = {
            re.sub(r"\.\d+(\.\d+)$", r".PID\1", str(path.relative_to(folder))): [
                str(event) for event in events_in(path) if "interrupted" not in str(event)
            ]
            for path in Path(folder).rglob("*tfevents*")
        }
        return code, json.loads(Path(folder, "outcomes.json").read_text()), files


def test_a_random_program_cannot_tell_that_it_is_guarded(library):
    sacred_guard.install()  # Once here, so that no fork has to import the guard's modules.
    library.SummaryWriter("warm").close()
    sacred_guard.uninstall()

    @settings(max_examples=int(os.environ.get("WRITER_PROGRAMS", 8)))
    @example(EVERY_ACTION, "SIGKILL")
    @given(st.lists(ACTIONS, min_size=10, max_size=40), st.sampled_from(list(ENDINGS)))
    def compare(actions, ending):
        stock = what_it_leaves(library, actions, ending, is_stock=True)
        guarded = what_it_leaves(library, actions, ending, is_stock=False)
        for ours, theirs in zip(guarded, stock):
            assert ours == theirs

    compare()
