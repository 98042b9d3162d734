"""Random programs leave the same files, and see the same things, stock and guarded.

They stay clear of the stock faults that docs/patches.md lists as corrected. For a longer search,
set SACRED_PROGRAMS to the number of programs.
"""

import copy
import enum
import json
import os
import pickle
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sacred.observers import FileStorageObserver, RunObserver
from support import run_experiment
from support.forked import in_child

import sacred_guard
from sacred_guard.runtime import boundary


class Name(str, enum.Enum):
    LOSS = "train.loss"


plain = st.floats() | st.integers() | st.text(max_size=3) | st.none() | st.booleans()
names = st.sampled_from(["a", "b", "", 'é/"名"', "train.loss", Name.LOSS, np.str_("a"), "\ud800"])
values = plain | st.sampled_from([np.float32(0.1), np.int64(7), np.bool_(True)]) | st.lists(plain)
steps = st.none() | st.integers(-5, 99) | st.sampled_from([1.5, np.int32(4), True])
keys = st.sampled_from(["x", "y", 3])
info_values = plain | st.sampled_from([(1, "b"), np.arange(3), {"deep": [1]}, list(range(300))])


def action(name, *arguments):
    return st.tuples(st.just(name), *arguments)


actions = st.one_of(
    action("log", names, values, steps),
    action("log", names, values, steps),
    action("beat"),
    action("beat_and_read"),
    action("read_output"),
    action("log_unhashable"),
    action("set_counter", names, st.integers(0, 50)),
    action("print", st.text("ab✓\r\n", max_size=8)),
    action("set_info", keys, info_values),
    action("append_info", keys, plain),
    action("alias_info", keys, keys),
    action("replace_info"),
    action("add_artifact", st.sampled_from(["model.txt", "other.bin"])),
    action("save_json", plain),
    action("copy_observer"),
    action("add_observer"),
    action("remove_observer"),
    action("hook_observer"),
    action("hook_log_scalar"),
    action("rename_folder"),
    action("switch_folder"),
    action("replace_metrics_file"),
    action("fork"),
)
ENDINGS = ("return", "fail", "interrupt", "signal")
ABRUPT_ENDINGS = ("kill", "exit", "exec")


class Listener(RunObserver):
    def __init__(self, see):
        self._see = see

    def log_metrics(self, metrics_by_name, info):
        self._see([[name, s["steps"], s["values"]] for name, s in metrics_by_name.items()])


class Program:
    def __init__(self, run):
        self.run, self.observer, self.folders = run, run.observers[0], 0

    def see(self, what):
        with open("seen.txt", "a") as file:
            print(json.dumps(what, sort_keys=True), file=file)

    def perform(self, name, *arguments):
        try:
            getattr(self, name)(*copy.deepcopy(arguments))
        except Exception as error:
            self.see([name, type(error).__name__])

    def log(self, name, value, step):
        self.run.log_scalar(name, value, step)
        self.see(float(self.run._metrics._metric_step_counter[name]))

    def log_unhashable(self):
        self.run.log_scalar([], 1)

    def set_counter(self, name, step):
        self.run._metrics._metric_step_counter[name] = step

    def beat(self):
        self.run._emit_heartbeat()

    def beat_and_read(self):
        self.beat()
        if self.observer in self.run.observers:
            found = files_in(self.observer.dir)
            found.pop("info.json", None)  # In mid-run, a value that is there twice is spelt out.
            self.see([found, self.run.captured_out])

    def read_output(self):
        self.run._get_captured_output()
        self.see(self.run.captured_out)

    def print(self, text):
        print(text, end="")

    def set_info(self, key, value):
        self.run.info[key] = value

    def append_info(self, key, value):
        self.run.info.setdefault(key, []).append(value)

    def alias_info(self, key, other):
        self.run.info[key] = self.run.info[other]

    def replace_info(self):
        self.run.info = {"fresh": 1}

    def add_artifact(self, name):
        Path("artifact").write_text(name)
        self.run.add_artifact("artifact", name)
        self.see(json.loads(Path(self.observer.dir, "run.json").read_text())["artifacts"])

    def save_json(self, value):
        self.observer.save_json({"value": value}, "extra.json")

    def copy_observer(self):
        if "log_metrics" not in vars(self.observer):
            self.see(sorted(vars(pickle.loads(pickle.dumps(self.observer)))))

    def add_observer(self):
        self.run.observers.append(Listener(self.see))

    def remove_observer(self):
        self.run.observers = self.run.observers[:1]

    def hook_observer(self):
        original = self.observer.log_metrics

        def hooked(metrics_by_name, info):
            self.see(len(metrics_by_name))
            original(metrics_by_name, info)

        self.observer.log_metrics = hooked

    def hook_log_scalar(self):
        kind = type(self.run._metrics)
        original = kind.log_scalar_metric
        kind.log_scalar_metric = lambda *arguments: (self.see("hooked"), original(*arguments))[1]

    def _next_folder(self):
        self.folders += 1
        return f"runs/folder{self.folders}"

    def rename_folder(self):
        self.observer.dir = shutil.move(self.observer.dir, self._next_folder())

    def switch_folder(self):
        self.beat()  # After an unseen rename, the guard would bring every point along.
        self.observer.dir = self._next_folder()
        os.mkdir(self.observer.dir)

    def replace_metrics_file(self):
        series = {"steps": [0], "values": [9], "timestamps": ["2020-01-01T00:00:00"], "unit": "s"}
        empty = {"steps": [], "values": [], "timestamps": []}
        Path(self.observer.dir, "metrics.json").write_text(json.dumps({"a": series, "b": empty}))

    def fork(self):
        self.see(in_child(".", self.save_json, "from a child"))

    def end(self, how):
        if how in ABRUPT_ENDINGS:
            self.beat()
        else:
            self.run._get_captured_output()  # Otherwise Sacred drops the last output.
        if how == "fail":
            raise ValueError("planned")
        if how == "interrupt":
            raise KeyboardInterrupt
        if how == "signal":
            signal.signal(signal.SIGTERM, lambda *_: exit(3))
            signal.raise_signal(signal.SIGTERM)
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "exit":
            os._exit(5)
        if how == "exec":
            os.execv(shutil.which("true"), ["true"])
        return {"best": 1}


def play(sequence, ending, guard_settings):
    def body(run):
        program = Program(run)
        for step in sequence:
            program.perform(*step)
        return program.end(ending)

    if guard_settings is not None:
        sacred_guard.install(**guard_settings)
    try:
        run_experiment(body, FileStorageObserver("runs"))
    except BaseException as error:
        Path("raised.txt").write_text(repr(error))
    assert not boundary.problems


def files_in(folder):
    found = {}
    for path in filter(Path.is_file, Path(folder).iterdir()):
        text = path.read_bytes().decode()
        found[path.name] = json.loads(text) if path.suffix == ".json" else text
    for series in found.setdefault("metrics.json", {}).values():
        series["timestamps"] = len(series["timestamps"])
    for moving in ("start_time", "stop_time", "heartbeat", "fail_trace"):
        if moving in found.get("run.json", {}):
            found["run.json"][moving] = bool(found["run.json"][moving])
    return found


def outcome(sequence, ending, guard_settings):
    home = Path(tempfile.mkdtemp(dir="."))
    code = in_child(home, play, sequence, ending, guard_settings)
    folders = {path.name: files_in(path) for path in home.glob("runs/[!_]*")}
    # In these cases an info.json stays as it was in mid-run, so only its size is compared.
    if ending in ABRUPT_ENDINGS or ("switch_folder",) in sequence:
        for files in folders.values():
            files["info.json"] = len(files.get("info.json", ()))
    seen = files_in(home)
    if ending in ("exit", "exec"):  # The guard makes one more beat here, which listeners see.
        seen.pop("seen.txt", None)
    shutil.rmtree(home)
    return json.dumps([code, seen, folders], sort_keys=True, indent=1)


# Shrinking a failure would take minutes, and the programs are short enough to read.
@settings(max_examples=int(os.environ.get("SACRED_PROGRAMS", 30)), phases=[Phase.generate])
@given(
    st.lists(actions, min_size=3, max_size=25),
    st.sampled_from(ENDINGS + ABRUPT_ENDINGS),
    st.sampled_from([{}, {}, {}, {"watch_only": True}]),
)
def test_a_random_program_cannot_tell_that_it_is_guarded(sequence, ending, guard_settings):
    assert outcome(sequence, ending, guard_settings) == outcome(sequence, ending, None)
