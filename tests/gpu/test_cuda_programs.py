"""Programs that use a real GPU behave under the guard as they do without it."""

import json
import sys

import pytest
from support import EXPERIMENT, execute, guard_run, saved, script, values_of
from support.event_files import scalars

import sacred_guard

TORCH = """
import ctypes, torch
from torch.utils.tensorboard import SummaryWriter

def on_gpu(value):
    return torch.full((), value, device="cuda")

def occupy_gpu(seconds):
    torch.cuda._sleep(int(seconds * 2e9))

semaphore = (ctypes.c_long * 8)()

def hold_gpu():
    # The stream waits for a semaphore, until the function that this returns is called.
    libc = ctypes.CDLL(None)
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    assert libc.sem_init(semaphore, 0, 0) == 0
    assert ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(stream, libc.sem_wait, semaphore) == 0
    return lambda: libc.sem_post(semaphore)

def wait_for_beats(run, count=3):
    for _ in range(count):
        seen = run.observers[0].run_entry["heartbeat"]
        while run.observers[0].run_entry["heartbeat"] == seen:
            time.sleep(0.005)
"""
OFTEN = ("--beat-interval=0.01", "--loglevel=CRITICAL")


def program(body):
    return script(EXPERIMENT, TORCH, body)


def snapshots(folder="runs/1"):
    (run,) = sacred_guard.check(folder).runs
    assert not run.problems
    return run.timeline.snapshots


def test_results_and_gpu_memory_are_those_of_the_unguarded_program():
    train = program("""
        @ex.automain
        def main(_run):
            net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout()).cuda()
            optimizer, writer, losses = torch.optim.Adam(net.parameters()), SummaryWriter("tb"), []
            for step in range(2000):
                loss = net(torch.randn(32, 64, device="cuda")).square().mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                _run.log_scalar("loss", loss.detach(), step)
                writer.add_scalar("loss", loss, step)
                losses.append(loss.item())
            memory = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
            return losses, torch.rand(1, device="cuda").item(), memory
    """)
    execute(sys.executable, train, "with", "seed=1", *OFTEN)
    guard_run(train, "with", "seed=1", *OFTEN)
    stock, ours = (saved("run.json", f"runs/{n}")["result"]["py/tuple"] for n in (1, 2))
    assert ours[:2] == stock[:2] and values_of("loss", "runs/2") == ours[0]
    # Stock Sacred keeps each logged tensor until the next beat.
    assert all(a <= b for a, b in zip(ours[2]["py/tuple"], stock[2]["py/tuple"]))
    assert scalars("tb", "loss") == 2 * list(enumerate(ours[0]))


def test_a_program_may_still_fork_a_child_that_is_the_first_to_use_cuda():
    train = program("""
        @ex.automain
        def main(_run):
            with SummaryWriter("tb") as writer:
                for step in range(300):
                    _run.log_scalar("loss", torch.ones(()), step)
                    writer.add_scalar("loss", torch.ones(()), step)
                    time.sleep(0.01)
            if not (pid := os.fork()):
                os._exit(int(on_gpu(7).item()))
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), torch.cuda.is_initialized()
    """)
    # Sacred calls `torch.cuda.is_available()`, which without this would itself spoil the fork.
    guard_run(train, *OFTEN, PYTORCH_NVML_BASED_CUDA_CHECK="1")
    assert saved("run.json")["result"]["py/tuple"] == [7, False]
    assert {snapshot.cuda_bytes for snapshot in snapshots()} == {None}


def test_logging_a_tensor_does_not_wait_for_the_gpu_and_saves_the_value_it_had_then():
    train = program("""
        @ex.automain
        def main(_run):
            counter = on_gpu(0.0).add_(0)  # Loading a kernel would wait for the GPU.
            torch.cuda.synchronize()
            torch.cuda.set_sync_debug_mode("error")
            release = hold_gpu()
            for _ in range(200):
                _run.log_scalar("counter", counter.add_(1))
            is_idle = torch.cuda.current_stream().query()
            release()
            return is_idle
    """)
    guard_run(train, *OFTEN)
    assert saved("run.json")["result"] is False
    assert values_of("counter") == list(range(1, 201))


def test_tensors_of_each_kind_and_stream_are_saved_as_their_numbers():
    train = program("""
        @ex.automain
        def main(_run):
            for kind in torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool:
                _run.log_scalar("kinds", on_gpu(1).to(kind))
            _run.log_scalar("strided", torch.arange(6, device="cuda").reshape(2, 3).T)
            _run.log_scalar("learned", torch.nn.Parameter(on_gpu(2.0)) * 2, step=on_gpu(5))
            with torch.cuda.stream(torch.cuda.Stream()):
                occupy_gpu(0.5)
                _run.log_scalar("streams", on_gpu(1.0))
            with torch.inference_mode():
                _run.log_scalar("streams", on_gpu(2.0))
            _run.log_scalar("streams", 3.0)
    """)
    guard_run(train, *OFTEN)
    assert values_of("kinds") == [1, 1, 1, 1, True] and values_of("streams") == [1, 2, 3]
    assert values_of("strided") == [[[0, 3], [1, 4], [2, 5]]]
    assert values_of("learned") == [4] and saved("metrics.json")["learned"]["steps"] == [5]


def test_a_tensor_is_saved_at_the_next_beat_though_nothing_more_is_logged():
    train = program("""
        @ex.automain
        def main(_run):
            occupy_gpu(0.5)
            _run.log_scalar("accuracy", on_gpu(0.5))
            torch.cuda.synchronize()
            wait_for_beats(_run)
            _run._emit_heartbeat()  # Unlike Sacred's own beats, this one waits for its writes.
            os.kill(os.getpid(), signal.SIGKILL)
    """)
    guard_run(train, *OFTEN, code=-9)
    assert values_of("accuracy") == [0.5]


@pytest.mark.parametrize("backend", ["native", "cudaMallocAsync"])
def test_no_graph_capture_is_spoiled(backend):
    """The captures fill the run, so every beat, reading and search happens during one."""
    train = program("""
        @ex.automain
        def main(_run):
            net, batch, kept = torch.nn.Linear(8, 8).cuda(), torch.ones(4, 8, device="cuda"), []
            optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
            with torch.cuda.stream(torch.cuda.Stream()):
                net(batch).sum().backward()
            torch.cuda.synchronize()
            for step in range(12):
                optimizer.zero_grad()
                graph = torch.cuda.CUDAGraph()
                kept.append(torch.ones(2**20, device="cuda"))
                _run.log_scalar("before", on_gpu(step))
                with torch.cuda.graph(graph):
                    net(batch).sum().backward()
                    for _ in range(150):
                        _run.log_scalar("during", 1.0)
                        time.sleep(0.004)
                    optimizer.step()
                before = net.bias[0].item()
                graph.replay()
                assert abs(before - 2 - net.bias[0].item()) < 1e-3
    """)
    guard_run(train, *OFTEN, PYTORCH_CUDA_ALLOC_CONF=f"backend:{backend}")
    assert values_of("before") == list(range(12)) and len(values_of("during")) == 1800
    assert any(snapshot.cuda_bytes for snapshot in snapshots()) == (backend == "native")


def test_a_tensor_that_is_logged_during_a_capture_is_saved_as_null():
    train = program("""
        @ex.automain
        def main(_run):
            graph, value = torch.cuda.CUDAGraph(), on_gpu(1.0)
            with torch.cuda.graph(graph):
                _run.log_scalar("value", value.add_(1))
            graph.replay()
            _run.log_scalar("value", value)
    """)
    assert "during a CUDA graph capture" in guard_run(train).stderr
    assert values_of("value") == [None, 2]


def test_the_outputs_of_a_compiled_graph_are_saved_before_its_next_replay_overwrites_them():
    train = program("""
        @ex.automain
        def main(_run):
            double = torch.compile(lambda x: x * 2, mode="reduce-overhead")
            for step in range(500):
                _run.log_scalar("doubled", double(on_gpu(float(step))))
    """)
    guard_run(train, *OFTEN)
    assert values_of("doubled") == list(range(0, 1000, 2))


def test_a_tensor_may_be_logged_inside_a_compiled_function():
    train = program("""
        @ex.automain
        def main(_run):
            @torch.compile
            def step(value):
                _run.log_scalar("doubled", value * 2)
                return value + 1

            value = on_gpu(0.0)
            for _ in range(100):
                value = step(value)
    """)
    guard_run(train, *OFTEN)
    assert values_of("doubled") == list(range(0, 200, 2))


def test_workers_may_be_forked_while_values_are_on_their_way():
    train = program("""
        import gc

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                gc.collect()
                ex.log_scalar("loaded", float(index), index)
                return index

        @ex.automain
        def main(_run):
            for epoch in range(3):
                occupy_gpu(1)
                _run.log_scalar("epoch", on_gpu(epoch))
                loader = torch.utils.data.DataLoader(Data(), num_workers=2, pin_memory=True)
                assert sum(loader).item() == 28
    """)
    guard_run(train, *OFTEN)
    assert values_of("epoch") == [0, 1, 2]
    assert sorted(values_of("loaded")) == sorted([*range(8)] * 3)


def test_a_device_side_assert_costs_no_value_that_was_computed_before_it():
    train = program("""
        @ex.automain
        def main(_run):
            table, index, value = torch.ones(2, device="cuda"), on_gpu(0)[None], on_gpu(0.0)
            table[index], index.add_(9), value.add_(0)
            occupy_gpu(0.5)
            for _ in range(5):
                _run.log_scalar("loss", value.add_(1))
            table[index]
            try:
                torch.cuda.synchronize()
            finally:
                _run.log_scalar("loss", value)
                _run.log_scalar("ended", 1.0)
    """)
    guard_run(train, *OFTEN, code=1)
    record = saved("run.json")
    assert record["status"] == "FAILED" and "device-side assert" in "".join(record["fail_trace"])
    assert values_of("loss") == [1, 2, 3, 4, 5, None] and values_of("ended") == [1]


def test_a_gpu_that_hangs_does_not_keep_a_run_from_ending():
    train = program("""
        @ex.automain
        def main(_run):
            value = on_gpu(1.0)
            _run.log_scalar("loss", value)
            hold_gpu()
            _run.log_scalar("loss", value)
            _run.log_scalar("loss", 3.0)
            os._exit(5)
    """)
    guard_run(train, *OFTEN, code=5, SACRED_GUARD_EXIT_WAIT_SECONDS="1")
    assert values_of("loss") == [1, None, 3]


def test_the_snapshots_hold_the_memory_of_the_card():
    train = program("""
        @ex.automain
        def main(_run):
            held = torch.ones(2**28, dtype=torch.uint8, device="cuda")
            for step in range(400):
                _run.log_scalar("step", step)
                time.sleep(0.01)
            return torch.cuda.mem_get_info()
    """)
    guard_run(train)
    _, total = saved("run.json")["result"]["py/tuple"]
    last = snapshots()[-1]
    # The context is no tensor, so only NVML knows that it takes room too.
    assert last.cuda_bytes == 2**28 and 0 < last.cuda_free_bytes < total - 2**28 - 2**27


def test_tensors_in_info_are_saved_as_stock_saves_them():
    train = program("""
        @ex.automain
        def main(_run):
            _run.info["best"] = on_gpu(1.0)
            _run.info["losses"] = [on_gpu(float(step)) for step in range(100)]
            wait_for_beats(_run)
    """)
    execute(sys.executable, train, *OFTEN)
    guard_run(train, *OFTEN)
    stock, ours = (saved("info.json", f"runs/{n}") for n in (1, 2))
    # A pickled storage holds its own address, so only the shape of the two can agree.
    assert len(json.dumps(ours)) == pytest.approx(len(json.dumps(stock)), rel=0.05)
    assert len(ours["losses"]) == 100
