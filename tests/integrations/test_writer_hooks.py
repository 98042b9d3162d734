"""What other trackers, subclasses and picklers do to the writers works as without the guard."""

import copy
import functools
import inspect
import operator
import pickle
import sys
from pathlib import Path

import cloudpickle
import pytest
import wrapt
from support.event_files import in_child, log_steps, steps

import sacred_guard

_SHARED = ["_get_file_writer", "file_writer.add_summary", "file_writer.add_event"]
_EVENTS = "file_writer.event_writer"
#: The methods that a stock `add_scalar` goes through, as they are reached from the writer.
ON_THE_WAY = {
    "torch.utils.tensorboard": [
        *_SHARED,
        f"{_EVENTS}.add_event",
        f"{_EVENTS}._async_writer.write",
        f"{_EVENTS}._async_writer._writer.write",
    ],
    "tensorboardX": [
        *_SHARED,
        f"{_EVENTS}.add_event",
        f"{_EVENTS}._ev_writer.write_event",
        f"{_EVENTS}._ev_writer._py_recordio_writer.write",
        "_comet_logger.log_metric",
    ],
}


def counting(function, calls):
    @functools.wraps(function)
    def hook(*args, **kwargs):
        calls.append(1)
        return function(*args, **kwargs)

    return hook


def on_the_class(patched, owner, name, calls):
    stock = next(kind for kind in type(owner).__mro__ if "sacred_guard" not in kind.__module__)
    patched.setattr(stock, name, counting(getattr(stock, name), calls))


def with_wrapt(patched, owner, name, calls):
    def hook(wrapped, instance, args, kwargs):
        calls.append(1)
        return wrapped(*args, **kwargs)

    patched.setattr(type(owner), name, wrapt.FunctionWrapper(getattr(type(owner), name), hook))


def on_a_subclass(patched, owner, name, calls):
    hook = counting(getattr(type(owner), name), calls)
    owner.__class__ = type("Subclass", (type(owner),), {name: hook})


def on_the_instance(patched, owner, name, calls):
    setattr(owner, name, counting(getattr(owner, name), calls))


def reach(writer, path):
    owner, _, name = path.rpartition(".")
    return operator.attrgetter(owner)(writer) if owner else writer, name


@pytest.mark.parametrize("hook", [on_the_class, with_wrapt, on_a_subclass, on_the_instance])
def test_a_method_that_is_wrapped_midway_is_called_from_then_on(library, monkeypatch, hook):
    sacred_guard.install()
    for path in ON_THE_WAY[library.__name__]:
        calls = []
        with library.SummaryWriter(path) as writer, monkeypatch.context() as patched:
            log_steps(writer, range(3))
            hook(patched, *reach(writer, path), calls)
            log_steps(writer, range(3, 6))
            assert (path, len(calls), steps(path)) == (path, 3, list(range(6)))


def test_a_method_that_was_wrapped_before_the_guard_came_is_called(library, monkeypatch):
    with library.SummaryWriter("stock") as stock:
        log_steps(stock, [0])
        places = [reach(stock, path) for path in ["add_scalar", *ON_THE_WAY[library.__name__]]]
    for number, place in enumerate(places):
        calls = []
        with monkeypatch.context() as patched:
            on_the_class(patched, *place, calls)
            sacred_guard.install()
            with library.SummaryWriter(f"events{number}") as writer:
                calls.clear()
                log_steps(writer, range(3))
                assert (place[1], len(calls)) == (place[1], 3)
            sacred_guard.uninstall()


def test_a_replaced_summary_function_decides_what_is_written(library, monkeypatch):
    sacred_guard.install()
    module = sys.modules[library.SummaryWriter.__module__]
    scalar = module.scalar
    monkeypatch.setattr(module, "scalar", lambda tag, *a, **k: scalar(f"my/{tag}", *a, **k))
    with library.SummaryWriter("events") as writer:
        log_steps(writer, range(3))
    assert steps("events", "my/loss") == [0, 1, 2]


def test_an_untouched_writer_takes_the_short_path(library):
    """It is the healthy twin of the tests above, which would pass with no short path at all."""
    sacred_guard.install()
    called = set()
    with library.SummaryWriter("events") as writer:
        log_steps(writer, [0])
        sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
        log_steps(writer, [1])
        sys.setprofile(None)
    assert "scalar_record" in called and "add_summary" not in called


def test_classes_and_signatures_stay_and_uninstall_restores_the_rest(library):
    module = sys.modules[library.SummaryWriter.__module__]
    classes = module.SummaryWriter, module.FileWriter, module.EventFileWriter
    attributes = [dict(vars(each)) for each in classes]
    signature = inspect.signature(module.SummaryWriter.add_scalar)
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        parts = writer, writer.file_writer, writer.file_writer.event_writer
        assert tuple(map(type, parts)) == classes
    assert inspect.signature(module.SummaryWriter.add_scalar) == signature
    sacred_guard.uninstall()
    assert [dict(vars(each)) for each in classes] == attributes


def test_a_writer_outlives_the_guard(library):
    sacred_guard.install()
    with library.SummaryWriter("events") as writer:
        log_steps(writer, range(3))
        sacred_guard.uninstall()
        log_steps(writer, range(3, 6))
    assert steps("events") == list(range(6))


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_closed_writer_is_pickled_with_no_trace_of_the_guard(library, dumps):
    sacred_guard.install(history_items=4)
    with library.SummaryWriter("events") as writer:
        for step in range(9):
            writer.add_scalars("group", {"a": 1}, step)
        with pytest.raises((TypeError, RuntimeError)):  # As with an open stock writer.
            dumps(writer)
    pickled = dumps((writer, writer.add_scalar, library.SummaryWriter.flush))
    assert b"sacred_guard" not in pickled
    twin, _, _ = pickle.loads(pickled)
    assert getattr(twin, "scalar_dict", 0) == getattr(copy.copy(writer), "scalar_dict", 0)
    with twin:
        log_steps(twin, [1])
    assert steps("events") == [1]


def test_cloudpickle_carries_a_subclass_whose_methods_are_the_guards(library):
    sacred_guard.install()

    class Prefixed(library.SummaryWriter):
        note = library.SummaryWriter.add_text

        def add_scalar(self, tag, *args):
            super().add_scalar(f"my/{tag}", *args)

    pickled = cloudpickle.dumps(Prefixed)
    with pickle.loads(pickled)("events") as writer:
        log_steps(writer, range(3))
    assert b"sacred_guard" not in pickled and steps("events", "my/loss") == [0, 1, 2]


@pytest.mark.parametrize("guard_comes_first", [False, True])
def test_wandb_is_told_of_each_folder(library, monkeypatch, guard_comes_first):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    from wandb.integration.tensorboard import monkeypatch as hooks

    folders = []
    monkeypatch.setattr(hooks, "_notify_tensorboard_logdir", lambda path, **_: folders.append(path))
    patches = [sacred_guard.install, lambda: wandb.tensorboard.patch(root_logdir="runs")]
    for patch in patches if guard_comes_first else reversed(patches):
        patch()
    try:
        with library.SummaryWriter("runs/a") as writer:
            log_steps(writer, range(3))
            assert steps("runs/a") == [0, 1, 2]
    finally:
        wandb.tensorboard.unpatch()
    assert set(folders) == {"runs/a"}


def test_mlflows_autolog_gets_every_point(monkeypatch):
    for name in ("MLFLOW_DISABLE_TELEMETRY", "MLFLOW_ALLOW_FILE_STORE"):
        monkeypatch.setenv(name, "true")
    library, mlflow = map(pytest.importorskip, ("torch.utils.tensorboard", "mlflow"))

    def train():
        mlflow.set_tracking_uri(Path("mlruns").absolute().as_uri())
        mlflow.pytorch.autolog(log_every_n_step=1)
        with mlflow.start_run() as run, library.SummaryWriter("events") as writer:
            log_steps(writer, range(20))
            mlflow.utils.autologging_utils.metrics_queue.flush_metrics_queue()
        history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "loss")
        assert sorted(point.step for point in history) == list(range(20))

    sacred_guard.install()
    assert in_child(train) == 0  # Autologging cannot be wholly undone.
    assert steps("events") == list(range(20))
