"""The TensorBoard writers under the guard, read back by TensorBoard itself."""

import importlib
import json
import re
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import execute, guard_run, run_guarded, script, wait_until
from support.event_files import events_in, log_steps, scalars, steps

import sacred_guard
from sacred_guard.integrations._calls import time_calls
from sacred_guard.readers import journals
from sacred_guard.runtime.patches import Patches
from sacred_guard.runtime.settings import Settings


def summaries(folder):
    return {
        str(path.parent.relative_to(folder)): [
            (event.step, event.wall_time, str(event.summary))
            for event in events_in(path)
            if event.HasField("summary")
        ]
        for path in Path(folder).rglob("*tfevents*")
    }


def recorded(folder):
    sacred_guard.uninstall()
    (path,) = journals.in_folder(Path(folder))
    return journals.read(path)


def timed_calls(folder):
    return {label for window in recorded(folder).windows for label in window.calls}


def keep_logging(log, folder):
    """Until the journal has a timed call in it."""
    numbers = iter(range(10**9))

    def has_a_call():
        log(next(numbers))
        paths = journals.in_folder(Path(folder))
        return any(b" at test_writers.py" in path.read_bytes() for path in paths)

    wait_until(has_a_call)


def test_events_are_those_of_the_stock_writer(library):
    def write(folder):
        with library.SummaryWriter(folder) as writer:
            values = [0, -0.0, 0.1, 2**40, 1e300, float("nan"), np.float32(0.1), np.ones(1), True]
            for step, value in zip([None, 0, 1, 300, 2**40, -1, np.int64(5), 2.0, 9], values):
                writer.add_scalar("é/a b", value, step, 12.5)
            writer.add_scalar(tag="x" * 300, scalar_value=1, global_step=1, walltime=1)
            writer.add_scalars("group", {"a": 1, "b": 2}, 3, 12.5)
            writer.add_histogram("weights", np.arange(9.0), 4, walltime=12.5)
            writer.add_text("note", "hello", 5, 12.5)

    write("stock")
    sacred_guard.install()
    write("guarded")
    assert summaries("guarded") == summaries("stock") and len(summaries("stock")) == 3


def test_a_point_is_on_disk_when_its_call_returns(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        writer.add_scalar("loss", 1, 1)
        writer.add_scalar("loss", np.ones(1), 2)
        assert scalars("events", "loss") == [(1, 1), (2, 1)]


def test_a_writer_that_reopens_within_a_second_erases_nothing(library, monkeypatch):
    sacred_guard.install()
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: 1.7e9)
        writer = library.SummaryWriter("events")
        for step in range(3):
            writer.add_scalar("loss", 1, step)
            writer.close()
    assert sorted(steps("events")) == [0, 1, 2]


def test_purge_step_hides_the_steps_of_the_crashed_attempt(library):
    sacred_guard.install()
    for value, options, numbers in ((1, {}, range(5)), (2, {"purge_step": 2}, [2])):
        with library.SummaryWriter("events", **options) as writer:
            for step in numbers:
                writer.add_scalar("loss", value, step)
    assert scalars("events", "loss") == [(0, 1), (1, 1), (2, 2)]


def test_a_bad_value_raises_as_it_does_without_the_guard(library):
    sacred_guard.install()
    with (
        library.SummaryWriter("events") as writer,
        pytest.raises((AssertionError, NotImplementedError)),
    ):
        writer.add_scalar("loss", object())


def test_add_scalars_starts_no_thread_and_close_leaves_no_descriptor(library):
    def open_event_files():
        return sum("tfevents" in file.path for file in psutil.Process().open_files())

    sacred_guard.install()
    threads, before = threading.enumerate(), open_event_files()
    with library.SummaryWriter("events") as writer:
        writer.add_scalars("group", {f"tag{n}": n for n in range(60)}, 1)
        assert set(threading.enumerate()) <= set(threads)
        assert open_event_files() - before <= (61 if library.__name__ == "tensorboardX" else 16)
    assert open_event_files() <= before and len(summaries("events")) == 61


def test_threads_that_share_a_writer_lose_nothing(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        threads = [
            threading.Thread(target=log_steps, args=(writer, range(300), tag)) for tag in "abc"
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [steps("events", tag) for tag in "abc"] == [list(range(300))] * 3


def test_scalar_dict_is_capped_and_still_exported_whole():
    sacred_guard.install(history_items=8)
    with importlib.import_module("tensorboardX").SummaryWriter("events") as writer:
        for step in range(1_200):
            writer.add_scalars("group", {"a": step, "b": 0.5}, step, 1.0)
        assert sys.getsizeof(vars(writer)["scalar_dict"].points["events/group/a"]) < 8 * 1_000
        writer.export_scalars_to_json("all.json")
        assert writer.scalar_dict == {}
    exported = json.loads(Path("all.json").read_text())
    assert exported["events/group/a"] == [[1.0, step, step] for step in range(1_200)]
    assert len(exported["events/group/b"]) == 1_200


@pytest.mark.parametrize("uninstalled", [False, True])
def test_scalar_dict_is_a_plain_dict_of_lists_to_whoever_looks(uninstalled):
    sacred_guard.install(history_items=8)
    with importlib.import_module("tensorboardX").SummaryWriter("events") as writer:
        for step in range(20):
            writer.add_scalars("group", {"a": step}, step, 1.0)
        if uninstalled:
            sacred_guard.uninstall()
        points = writer.scalar_dict["events/group/a"]
        writer.add_scalars("group", {"a": 20}, 20, 1.0)
    assert type(writer.scalar_dict) is dict and type(points) is list
    assert points == [[1.0, step, step] for step in range(21)]


@pytest.mark.parametrize("watch_only", [False, True])
def test_calls_are_timed_by_library_tag_and_line(library, watch_only):
    def log(step):
        writer.add_scalar("loss", 1.0, step)
        writer.add_scalar("loss", 2.0, step)
        writer.add_hparams({"rate": 1}, {"nested": 1})

    sacred_guard.install(watch_only=watch_only)
    with library.SummaryWriter("events") as writer:
        keep_logging(log, "events")
    title, line = library.__name__.partition(".")[0], log.__code__.co_firstlineno
    assert timed_calls("events") == {
        f"{title} SummaryWriter.add_scalar('loss') at test_writers.py:{line + 1}",
        f"{title} SummaryWriter.add_scalar('loss') at test_writers.py:{line + 2}",
        f"{title} SummaryWriter.add_hparams() at test_writers.py:{line + 3}",
    }


@pytest.mark.parametrize("name", ["CSVLogger", "TensorBoardLogger"])
def test_lightnings_loggers_are_timed_and_hold_the_journal(name):
    loggers = pytest.importorskip("lightning.pytorch.loggers")
    sacred_guard.install()
    logger, folder = getattr(loggers, name)("logs"), "logs/lightning_logs/version_0"
    keep_logging(lambda step: logger.log_metrics({"loss": 1.0}, step), folder)
    logger.finalize("success")
    labels = str(timed_calls(folder))
    assert f"Lightning {name}.log_metrics() at test_writers.py:" in labels
    assert "add_scalar" not in labels


@pytest.mark.parametrize(
    ("initialised", "capturing", "asked"),
    [(False, False, []), (True, True, ["capturing"]), (True, False, ["capturing", "wait"])],
)
def test_a_gpu_is_awaited_once_and_only_where_that_is_harmless(initialised, capturing, asked):
    """With no GPU at hand, a CPU tensor claims to be on one and torch's replies are scripted."""
    torch, calls = pytest.importorskip("torch"), []
    stream = SimpleNamespace(synchronize=lambda: calls.append("wait"))
    with pytest.MonkeyPatch.context() as patched:
        # The pretence ends inside the log call, so that the monitor never meets it.
        logger = SimpleNamespace(log=lambda values: patched.undo())
        time_calls(Patches(), Settings(), logger, "log", "test", reads_tensors=True)
        patched.setattr(torch.Tensor, "is_cuda", True, raising=False)
        patched.setattr(torch.cuda, "_initialized", initialised)
        patched.setattr(torch.cuda, "current_stream", lambda device: stream)
        patched.setattr(
            torch.cuda,
            "is_current_stream_capturing",
            lambda: calls.append("capturing") or capturing,
        )
        logger.log({"loss": torch.ones(1), "more": {"rate": torch.ones(1)}})
    assert calls == asked


def test_a_writer_and_sacred_are_one_run(library):
    def body(run):
        with library.SummaryWriter("events") as writer:
            keep_logging(
                lambda step: (writer.add_scalar("a", 1, step), run.log_scalar("b", 1, step)),
                "runs/1",
            )

    sacred_guard.install()
    run_guarded(body)
    assert len(list(Path().rglob("journal-*"))) == 1
    assert "SummaryWriter.add_scalar('a')" in str(timed_calls("runs/1"))


def test_curves_are_published_on_request_in_each_trials_folder(library):
    sacred_guard.install(publish=True)
    for trial in ("first", "second"):
        with library.SummaryWriter(trial) as writer:
            keep_logging(lambda step: writer.add_scalar("loss", 1, 5000 + 64 * step), trial)
    sacred_guard.uninstall()
    for trial in ("first", "second"):
        published = scalars(f"{trial}/guard", "guard/update_ms")
        assert published[0][1] > 0
        assert {each[0] for each in published} <= {each[0] for each in scalars(trial, "loss")}


@pytest.mark.parametrize(
    ("edit", "is_fixed"),
    [
        (lambda source: source.replace('"""\n', ' Reworded."""  # A remark.\n'), True),
        (lambda source: f"{source}\ndef new_feature(): pass\n", True),
        (lambda source: source.replace("event.step = int(step)", "event.step = 1 + step"), False),
    ],
    ids=["comments", "other code", "skipped code"],
)
def test_a_new_release_is_fixed_unless_the_skipped_code_has_changed(
    library, monkeypatch, problems, edit, is_fixed
):
    module = sys.modules[library.SummaryWriter.__module__]
    source = Path(module.__file__).read_text()
    assert edit(source) != source
    Path("release.py").write_text(edit(source))
    monkeypatch.setattr(module, "__file__", "release.py")
    monkeypatch.setattr(sys.modules[module.__name__.partition(".")[0]], "__version__", "9.0")
    sacred_guard.install()
    threads = set(threading.enumerate())
    with library.SummaryWriter("events"):
        has_stock_thread = bool(set(threading.enumerate()) - threads)
    assert has_stock_thread == ("only watched" in str(problems)) == (not is_fixed)


@pytest.mark.parametrize("name", ["torch.utils.tensorboard", "tensorboardX", "tensorboard_logger"])
def test_a_guarded_writer_loads_no_module_that_the_program_would_not(name):
    """Each import after install is put down to the innermost code outside the import system."""
    pytest.importorskip(name.partition("_")[0])
    body = f"""
    import os, sys, time, sacred_guard.patch

    def note(event, args):
        if event == "import" and args[0] not in sys.modules:
            frame = sys._getframe(1)
            while frame and frame.f_globals["__name__"].partition(".")[0] not in askers:
                frame = frame.f_back
            if frame and frame.f_globals["__name__"].startswith("sacred_guard"):
                print(args[0], "for", frame.f_globals["__name__"])

    askers = "sacred_guard torch tensorboard tensorboardX tensorboard_logger google".split()
    assert not {{"numpy", "google.protobuf", *askers[1:5]}} & set(sys.modules)
    sys.addaudithook(note)
    import {name} as library
    if hasattr(library, "Logger"):
        log = library.Logger("events").log_value
    else:
        writer = library.SummaryWriter("events")
        writer.add_scalars("group", {{"a": 1}}, 0)
        log = writer.add_scalar
    for step in range(3):
        log("loss", 1.0, step)
        time.sleep(0.15)
    """
    loaded = execute(sys.executable, script(body), SACRED_GUARD_PUBLISH="1").stdout.splitlines()
    # The guard stands in for tensorboard_logger's generated modules, which import protobuf.
    assert [line for line in loaded if not re.match(r"google\.protobuf.*_logger$", line)] == []


def test_tensorboard_logger_imports_and_writes():
    body = """
    import os
    from tensorboard_logger import configure, log_histogram, log_value
    configure("events")
    for step in range(50):
        log_value("loss", step, step)
    log_histogram("weights", [1, 2, 3], 1)
    os._exit(0)
    """
    guard_run(script(body))
    assert scalars("events", "loss") == [(step, step) for step in range(50)]


def test_tf_summary_is_timed_and_its_files_are_read():
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is not installed")
    body = """
    import sacred_guard.patch, tensorflow as tf, time
    with tf.summary.create_file_writer("events").as_default():
        tf.function(lambda: tf.summary.scalar("in_a_graph", 1.0, step=1))()
        for step in range(200):
            tf.summary.scalar("loss", 0.5, step=step)
            time.sleep(0.02)
    """
    execute(sys.executable, script(body))
    assert "tf.summary.scalar('loss')" in str(timed_calls("events"))
    assert sacred_guard.check(*Path("events").glob("*tfevents*")).runs[0].pace.updates == 199
