"""The real pynvml and torch.cuda, over a driver and an allocator that give documented replies."""

import ctypes
import itertools
import os
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml
import pytest
from support import execute, script

from sacred_guard.system import gpu

torch = pytest.importorskip("torch")
ME, CHILD, RIVAL = os.getpid(), 5_000_001, os.getppid()
ON_THE_HOST = 5_000_002  # Above any pid that Linux gives out.


@dataclass
class Card:
    uuid: str = "a"
    free: int = 0
    memory_by_pid: dict = field(default_factory=dict)
    percent_by_pid: dict = field(default_factory=dict)
    error: int = pynvml.NVML_SUCCESS
    answers_old_call: bool = True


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
        card = self.card(handle)
        if not card.answers_old_call:
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        if not card.percent_by_pid:
            return pynvml.NVML_ERROR_NOT_FOUND
        return listed(card.percent_by_pid, "smUtil", count, entries)

    def nvmlDeviceGetProcessesUtilizationInfo(self, handle, info):
        percents, info = self.card(handle).percent_by_pid, info._obj
        if not percents:
            return pynvml.NVML_ERROR_NOT_FOUND
        info.processSamplesCount = len(percents)
        entries = info.procUtilArray[: len(percents)] if info.procUtilArray else None
        return listed(percents, "smUtil", ctypes.byref(ctypes.c_uint()), entries)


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

        monkeypatch.setattr(gpu, "_pynvml", pynvml)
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
    return gpu.GpuWatch("pid {}".format).rival_seconds({ME, CHILD})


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


@pytest.mark.parametrize("answers_old_call", [True, False])
def test_a_second_process_on_the_card_is_a_rival(machine, answers_old_call):
    shared = Card(
        memory_by_pid={ME: 500, CHILD: 1, RIVAL: 1},
        percent_by_pid={ME: 30, CHILD: 10, RIVAL: 60, 0: 0},
        answers_old_call=answers_old_call,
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
            [Card(memory_by_pid={ME: 5}, percent_by_pid={RIVAL: 90})],
            id="the host's pids in the samples alone",
        ),
        pytest.param(
            [Card(memory_by_pid={ME: 5, ON_THE_HOST: 5}, percent_by_pid={ME: 5, ON_THE_HOST: 90})],
            id="a process of the host that has this one's number",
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


def test_an_old_pynvml_gives_what_it_can(machine, monkeypatch):
    """Before 11.5 it did not encode its arguments, and nvidia-ml-py3 has no utilisation."""
    by_uuid = pynvml.nvmlDeviceGetHandleByUUID
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", by_uuid.__wrapped__)
    monkeypatch.delattr(pynvml, "nvmlDeviceGetProcessUtilization")
    monkeypatch.delattr(pynvml, "nvmlDeviceGetProcessesUtilizationInfo")
    machine([Card(free=50, memory_by_pid={ME: 5})], [("a", 300, 400)])
    assert gpu.cuda_memory() == (300, 150) and rivals() == {}


@pytest.mark.parametrize(
    ("owner", "broken", "memory", "has_rival"),
    [
        (pynvml, "nvmlInit", (300, 700), False),
        (pynvml, "nvmlDeviceGetMemoryInfo", (300, 700), True),
        (pynvml, "nvmlDeviceGetComputeRunningProcesses", (300, 150), False),
        (torch.cuda, "memory_stats_as_nested_dict", (None, None), True),
    ],
)
def test_a_broken_call_is_reported_and_costs_only_its_own_figure(
    machine, monkeypatch, problems, owner, broken, memory, has_rival
):
    card = Card(free=50, memory_by_pid={ME: 5}, percent_by_pid={ME: 30, RIVAL: 60})
    machine([card], [("a", 300, 400)])
    monkeypatch.setattr(owner, broken, None)
    assert gpu.cuda_memory() == memory and bool(rivals()) == has_rival
    (message,) = problems.values()
    assert "TypeError" in message


@pytest.mark.parametrize(
    ("has_driver", "has_package"), [(True, True), (True, False), (False, True)]
)
def test_pynvml_is_imported_at_once_where_there_is_a_driver(has_driver, has_package):
    body = f"""
    import os, sys
    exists = os.path.exists
    drivers = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg")
    os.path.exists = lambda path: {has_driver} if path in drivers else exists(path)
    if not {has_package}:
        sys.modules["pynvml"] = None
    import sacred_guard.system.gpu
    print(bool(sys.modules.get("pynvml")))
    """
    done = execute(sys.executable, script(body))
    assert (done.stdout.strip(), done.stderr) == (str(has_driver and has_package), "")
