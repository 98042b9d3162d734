"""The TensorBoard writers under the guard, read back by TensorBoard itself."""

import importlib
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import execute, full_disk, guard_run, run_guarded, script, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import sacred_guard
from sacred_guard.readers import journals


@pytest.fixture(params=["torch.utils.tensorboard", "tensorboardX"])
def library(request):
    return pytest.importorskip(request.param)


def scalars(folder, tag):
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    known = tag in events.Tags()["scalars"]
    return [(event.step, event.value) for event in events.Scalars(tag)] if known else []


def summaries(folder):
    return {
        str(path.parent.relative_to(folder)): [
            (event.step, event.wall_time, str(event.summary))
            for event in LegacyEventFileLoader(str(path)).Load()
            if event.HasField("summary")
        ]
        for path in Path(folder).rglob("*tfevents*")
    }


def timed_calls(folder):
    sacred_guard.uninstall()
    (path,) = journals.in_folder(Path(folder))
    return {label for sample in journals.read(path).samples for label in sample.calls}


def keep_logging(log, folder):
    """Until the journal has a sample in it."""
    steps = iter(range(10**9))

    def has_a_sample():
        log(next(steps))
        return any(b'"sample"' in path.read_bytes() for path in journals.in_folder(Path(folder)))

    wait_until(has_a_sample)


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


def test_flush_flush_secs_and_close_keep_their_meaning(library):
    sacred_guard.install()
    writer = library.SummaryWriter("events", flush_secs=1)
    writer.add_scalar("loss", 1, 1)
    writer.flush()
    assert scalars("events", "loss") == [(1, 1)]
    writer.add_scalar("loss", 2, 2)
    wait_until(lambda: len(scalars("events", "loss")) == 2)
    writer.close()
    writer.add_scalar("loss", 3, 3)  # Reopens it.
    writer.close()
    assert scalars("events", "loss") == [(1, 1), (2, 2), (3, 3)]


def test_purge_step_hides_the_steps_of_the_crashed_attempt(library):
    sacred_guard.install()
    for value, options, steps in ((1, {}, range(5)), (2, {"purge_step": 2}, [2])):
        with library.SummaryWriter("events", **options) as writer:
            for step in steps:
                writer.add_scalar("loss", value, step)
    assert scalars("events", "loss") == [(0, 1), (1, 1), (2, 2)]


def test_a_bad_value_raises_as_it_does_without_the_guard(library):
    sacred_guard.install()
    with (
        library.SummaryWriter("events") as writer,
        pytest.raises((AssertionError, NotImplementedError)),
    ):
        writer.add_scalar("loss", object())


def test_add_scalars_opens_no_thread_or_descriptor_for_a_tag(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        threads, descriptors = threading.active_count(), psutil.Process().num_fds()
        writer.add_scalars("group", {f"tag{n}": n for n in range(60)}, 1)
        assert threading.active_count() < threads + 3
        assert psutil.Process().num_fds() < descriptors + 3
    assert len(summaries("events")) == 61


def test_scalar_dict_is_capped_and_still_exported_whole():
    library = importlib.import_module("tensorboardX")
    sacred_guard.install(history_items=8)
    with library.SummaryWriter("events") as writer:
        for step in range(2_500):
            writer.add_scalars("group", {"a": step, "b": 0.5}, step, 1.0)
        assert sys.getsizeof(writer.scalar_dict["events/group/a"]._recent) < 200
        writer.export_scalars_to_json("all.json")
    exported = json.loads(Path("all.json").read_text())
    assert exported["events/group/a"] == [[1.0, step, step] for step in range(2_500)]
    assert len(exported["events/group/b"]) == 2_500


def test_a_write_error_neither_hangs_nor_loses(library, problems):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer, full_disk():
        for step in range(100):
            writer.add_scalar("loss", step, step)
        writer.flush()
        assert "cannot write" in " ".join(problems.values())
    wait_until(lambda: len(scalars("events", "loss")) == 100)


def test_a_slow_disk_blocks_no_call(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        (path,) = Path("events").glob("*tfevents*")
        first = path.read_bytes()
        path.unlink()
        os.mkfifo(path)  # Opening it blocks until it is read.
        for step in range(1_000):
            writer.add_scalar("loss", step, step)
        received = b""
        while received.count(b"loss") < 1_000:
            received += path.read_bytes()
        path.unlink()
        path.write_bytes(first + received)
    assert len(scalars("events", "loss")) == 1_000


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_a_forked_child_and_an_unclosed_writer_lose_nothing(library, ending):
    body = f"""
    import os
    from {library.__name__} import SummaryWriter
    writer = SummaryWriter("events")
    writer.add_scalar("parent", 0, 0)
    if not (pid := os.fork()):
        for step in range(100):
            writer.add_scalar("child", step, step)
        writer.flush()
        os._exit(0)
    os.waitpid(pid, 0)
    writer.add_scalar("parent", 1, 1)
    {ending}
    """
    guard_run(script(body))
    assert (
        scalars("events", "parent") == [(0, 0), (1, 1)] and len(scalars("events", "child")) == 100
    )


@pytest.mark.parametrize("watch_only", [False, True])
def test_calls_are_timed_by_method_and_tag(library, watch_only):
    sacred_guard.install(watch_only=watch_only)
    with library.SummaryWriter("events") as writer:
        keep_logging(lambda step: writer.add_text("note", "hello", step), "events")
    assert timed_calls("events") == {"SummaryWriter.add_text('note')"}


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
    assert "SummaryWriter.add_scalar('a')" in timed_calls("runs/1")


def test_curves_are_published_on_request(library):
    sacred_guard.install(publish=True)
    with library.SummaryWriter("events") as writer:
        keep_logging(lambda step: writer.add_scalar("loss", 1, step), "events")
    sacred_guard.uninstall()
    assert scalars("events/guard", "guard/update_ms")[0][1] > 0


def test_an_unknown_version_keeps_its_own_writer(monkeypatch, problems):
    library = importlib.import_module("tensorboardX")
    monkeypatch.setattr(library, "__version__", "9.0")
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        assert type(writer.file_writer.event_writer).__module__.startswith("tensorboardX")
    assert "only watched" in problems["version of tensorboardX"]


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
    assert "SummaryWriter" not in str(timed_calls("events"))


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
    assert "tf.summary.scalar('loss')" in timed_calls("events")
    assert sacred_guard.check(*Path("events").glob("*tfevents*")).runs[0].pace.updates == 199
