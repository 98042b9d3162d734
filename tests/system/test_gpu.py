"""The real pynvml and torch.cuda, over a driver and an allocator that give documented replies."""

import ctypes
import itertools
import os
from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml
import pytest

from sacred_guard.monitor.sampling.contention import describe_process
from sacred_guard.monitor.updates.tally import Tally
from sacred_guard.system import gpu

torch = pytest.importorskip("torch")
ME, CHILD, RIVAL = os.getpid(), 4_000_001, 4_000_002


@dataclass
class Card:
    uuid: str = "a"
    free: int = 0
    memory_by_pid: dict = field(default_factory=dict)
    percent_by_pid: dict = field(default_factory=dict)
    error: int = pynvml.NVML_SUCCESS


class Driver:
    """The functions of libnvidia-ml. A handle is one more than its card's index."""

    def __init__(self, cards):
        self.cards = cards

    def card(self, handle):
        return self.cards[ctypes.cast(handle, ctypes.c_void_p).value - 1]

    def nvmlInitWithFlags(self, flags):
        return pynvml.NVML_SUCCESS if self.cards else pynvml.NVML_ERROR_DRIVER_NOT_LOADED

    def nvmlDeviceGetCount_v2(self, count):
        count._obj.value = len(self.cards)
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetHandleByIndex_v2(self, index, handle):
        ctypes.c_void_p.from_buffer(handle._obj).value = index.value + 1
        return self.cards[index.value].error

    def nvmlDeviceGetHandleByUUID(self, uuid, handle):
        for index, card in enumerate(self.cards):
            if f"GPU-{card.uuid}".encode() == uuid.value:
                return self.nvmlDeviceGetHandleByIndex_v2(ctypes.c_uint(index), handle)
        return pynvml.NVML_ERROR_NOT_FOUND

    def nvmlDeviceGetMemoryInfo(self, handle, memory):
        memory._obj.free = self.card(handle).free
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetComputeRunningProcesses_v3(self, handle, count, entries):
        return listed(self.card(handle).memory_by_pid, "usedGpuMemory", count, entries)

    def nvmlDeviceGetProcessUtilization(self, handle, entries, count, since):
        percents = self.card(handle).percent_by_pid
        return (
            listed(percents, "smUtil", count, entries) if percents else pynvml.NVML_ERROR_NOT_FOUND
        )


def listed(values, name, count, entries):
    """NVML is asked first how much room a list needs."""
    count._obj.value = len(values)
    if entries is None and values:
        return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
    for entry, (pid, value) in zip(entries or (), values.items()):
        entry.pid = pid
        setattr(entry, name, value)
    return pynvml.NVML_SUCCESS


@pytest.fixture
def machine(monkeypatch):
    """Sets up NVML's cards, and torch's as (uuid, allocated, reserved), each of 1000 bytes."""

    def set_up(cards, devices=(), backend="native"):
        def stats(device):
            assert backend == "native", "this would have called into CUDA"
            sizes = zip(("allocated_bytes", "reserved_bytes"), devices[device][1:])
            return {name: {"all": {"current": size}} for name, size in sizes}

        def properties(device):
            return SimpleNamespace(uuid=devices[device][0], total_memory=1000)

        monkeypatch.setattr(pynvml, "nvmlLib", Driver(cards))
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        monkeypatch.setattr(torch.cuda, "_initialized", True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(devices))
        monkeypatch.setattr(torch.cuda, "_get_device_properties", properties, raising=False)
        monkeypatch.setattr(torch._C, "_cuda_memoryStats", stats, raising=False)
        monkeypatch.setattr(torch._C, "_cuda_getAllocatorBackend", lambda: backend, raising=False)
        monkeypatch.setattr(gpu, "time", SimpleNamespace(time=itertools.count(10, 10).__next__))

    gpu._nvml.cache_clear()
    yield set_up
    gpu._nvml.cache_clear()


def rivals():
    """The seconds of each, in a window of ten."""
    tally = Tally()
    gpu.GpuWatch(describe_process).count(tally, {ME, CHILD})
    return dict(tally.gpu_rivals)


def test_nothing_is_asked_until_the_program_has_initialised_cuda():
    gpu._nvml.cache_clear()
    assert gpu.cuda_memory() == (None, None) and rivals() == {}
    assert not torch.cuda.is_initialized() and gpu._nvml.cache_info().misses == 0


def test_nothing_is_asked_in_a_child_forked_after_that(machine, monkeypatch):
    machine([Card()], [("a", 100, 200)])
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    assert gpu.cuda_memory() == (None, None)


def test_room_is_what_others_leave_on_the_fullest_card_in_use(machine):
    cards = [Card("idle", free=1), Card("b", free=50), Card("a", free=400)]
    machine(cards, [("a", 300, 400), ("b", 100, 120), ("idle", 0, 0)])
    assert gpu.cuda_memory() == (400, 70)


@pytest.mark.parametrize(("cards", "uuid"), [([], "a"), ([Card("b")], "a"), ([Card()], None)])
def test_where_nvml_cannot_tell_room_is_what_the_tensors_leave(machine, cards, uuid):
    machine(cards, [(uuid, 300, 400)])
    assert gpu.cuda_memory() == (300, 700)


def test_an_allocator_whose_counts_could_spoil_a_capture_is_not_asked(machine):
    machine([Card()], [("a", 100, 200)], backend="cudaMallocAsync")
    assert gpu.cuda_memory() == (None, None)


def test_a_second_process_on_the_card_is_a_rival(machine):
    shared = Card(
        memory_by_pid={ME: 500, CHILD: 1, RIVAL: 1},
        percent_by_pid={ME: 30, CHILD: 10, RIVAL: 60, 0: 0},
    )
    machine([Card(error=pynvml.NVML_ERROR_NO_PERMISSION), shared])
    assert rivals() == {f"pid {RIVAL}": pytest.approx(6)}


@pytest.mark.parametrize(
    "cards",
    [
        pytest.param([], id="no driver"),
        pytest.param([Card(memory_by_pid={ME: 5, RIVAL: 5})], id="no samples"),
        pytest.param(
            [Card(memory_by_pid={RIVAL: 5}, percent_by_pid={RIVAL: 90})], id="the host's pids"
        ),
        pytest.param(
            [
                Card(memory_by_pid={ME: 1, RIVAL: 500}, percent_by_pid={RIVAL: 90}),
                Card(memory_by_pid={ME: 500}, percent_by_pid={ME: 90}),
            ],
            id="an idle context on another rank's card",
        ),
    ],
)
def test_no_rival_is_made_up(machine, cards):
    machine(cards)
    assert rivals() == {}
