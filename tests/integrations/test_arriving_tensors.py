"""Values on their way from a GPU. CPU tensors stand in, and their copies wait in a queue."""

import gc
import math
import weakref
from collections import deque

import pytest
from support import run_guarded, saved, values_of
from support.event_files import in_child

from sacred_guard.integrations.sacred.tensors import Arriving

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def pinned(monkeypatch):
    """A weak reference to each buffer that would have been pinned."""
    buffers, empty = [], torch.empty

    def allocate(*sizes, pin_memory, **rest):
        buffers.append(weakref.ref(buffer := empty(*sizes, **rest)))
        return buffer

    monkeypatch.setattr(torch, "empty", allocate)
    return buffers


@pytest.fixture
def stream(monkeypatch):
    """The copies that have been queued. Each is made when a test calls it."""
    queued, copy = deque(), torch.Tensor.copy_

    def queue_copy(target, source, non_blocking):
        assert non_blocking
        in_this_mode = torch.inference_mode(torch.is_inference_mode_enabled())(copy)
        queued.append(lambda: in_this_mode(target, source))

    monkeypatch.setattr(torch.Tensor, "copy_", queue_copy, raising=False)
    return queued


@pytest.fixture
def gpu(stream, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: "default")
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return stream


@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16", "int8", "int64", "bool"])
@pytest.mark.parametrize("numbers", [0, -1, 3, [[0, 1, 0], [0, 0, -1]], [0, 0]])
def test_no_value_is_taken_before_its_copy_is_whole(stream, kind, numbers):
    tensor = torch.tensor(numbers).to(getattr(torch, kind))
    arriving = Arriving(tensor)
    assert not arriving.has_arrived()
    stream.popleft()()
    assert arriving.has_arrived() == (not tensor.any())
    stream.popleft()()
    assert arriving.has_arrived() and arriving.value == tensor.tolist()


def test_a_diverged_loss_arrives_as_nan(stream):
    arriving = Arriving(torch.tensor(math.nan))
    for copy in stream:
        copy()
    assert arriving.has_arrived() and math.isnan(arriving.value)


def test_a_forked_child_does_not_read_its_parents_pinned_memory():
    arriving = Arriving(torch.ones(1))

    def look():
        assert not arriving.has_arrived()

    assert in_child(look) == 0 and arriving.has_arrived()


def test_a_beat_saves_what_has_arrived_and_keeps_the_order_of_the_rest(gpu):
    def body(run):
        for value in torch.tensor(1.0), torch.tensor(2.0), 3.0:
            run.log_scalar("loss", value)
        for expected in [1], [1, 2, 3]:
            gpu.popleft()(), gpu.popleft()()
            run._emit_heartbeat()
            assert values_of("loss") == expected

    run_guarded(body)


def test_a_run_ends_without_a_value_that_never_arrives(gpu, problems):
    def body(run):
        for value in 1.0, torch.tensor(2.0), 3.0:
            run.log_scalar("loss", value)

    run_guarded(body, settings={"exit_wait_seconds": 0.1})
    assert values_of("loss") == [1, None, 3]
    assert ["had not computed" in problem for problem in problems.values()] == [True]


def test_a_gpu_that_has_failed_is_not_an_error_of_the_guards(gpu, problems, monkeypatch):
    def fail():
        raise RuntimeError("CUDA error: device-side assert triggered")

    def body(run):
        run.log_scalar("loss", torch.tensor(1.0))
        gpu.popleft()(), gpu.popleft()()
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", fail)
        run.log_scalar("loss", torch.tensor(2.0), step=torch.tensor(1))
        run.log_scalar("loss", 3.0)

    run_guarded(body)
    assert values_of("loss") == [1, None, 3] and saved("metrics.json")["loss"]["steps"] == [0, 1, 2]
    assert ["an error on the GPU" in problem for problem in problems.values()] == [True]


def test_pinned_buffers_are_used_again_and_never_freed(gpu, pinned):
    """Freeing one after an error on the GPU aborts the process."""

    def body(run):
        for step in range(50):
            with torch.inference_mode(step < 5):
                run.log_scalar("loss", torch.full((40,), step % 3))
            while len(gpu) > 3:  # The GPU lags behind.
                gpu.popleft()()
        while gpu:
            gpu.popleft()()

    run_guarded(body)
    gc.collect()
    assert values_of("loss") == [[step % 3] * 40 for step in range(50)]
    assert 0 < len(pinned) <= 5 and all(buffer() is not None for buffer in pinned)
