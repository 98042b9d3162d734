"""What is noted of real optimizers, DataLoaders, vector environments and debugging aids."""

import json
import sys

import pytest
from support import execute, script

pytest.importorskip("stable_baselines3")

PROGRAM = """
import cProfile, json, mmap, multiprocessing, threading, time, warnings
import sacred_guard
sacred_guard.install()
import gymnasium, torch
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter
from sacred_guard.monitor import session
from sacred_guard.monitor.library_use import LibraryWatch, noted, with_loader_state
from sacred_guard.runtime.budget import CpuBudget
from sacred_guard.stacks.frames import stack_of
from sacred_guard.stacks.reader import StackReader
from sacred_guard.system import machine

def use_during(work):
    watch = LibraryWatch(CpuBudget())
    watch.look()
    work()
    watch.look()
    return vars(watch.use)

def updates_in(*turns):
    steps = session.fed[0].clock.sources["optimizer"].steps
    for each in turns:
        each.step()
    before = steps["step"]
    for each in turns * 10:
        each.step()
    return steps["step"] - before

def optimizer():
    return torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1)

seen, gates = {"waits": []}, [multiprocessing.Semaphore(0) for _ in range(2)]
actor, critic, entropy = optimizers = [optimizer() for _ in range(3)]
actor.step()
seen["sac"], seen["td3"] = updates_in(*optimizers), updates_in(critic, critic, actor)

class Gated:
    def __len__(self): return 2
    def __getitem__(self, index): return gates[index].acquire()

def release_once_awaited(gate):
    while True:
        site = StackReader().site(stack_of(threading.main_thread().ident))
        if site and site.purpose.mechanism == "awaiting_batch":
            seen["waits"].append(with_loader_state(site).purpose.mechanism)
            return gate.release()
        time.sleep(0.01)

def load():
    batches = iter(torch.utils.data.DataLoader(Gated(), num_workers=2))
    for gate in gates:
        threading.Thread(target=release_once_awaited, args=(gate,)).start()
        next(batches)

multiprocessing.set_start_method("fork", force=True)
seen["loader"] = use_during(load)

def epochs(batches, **options):
    loader = torch.utils.data.DataLoader(range(batches), num_workers=1, **options)
    for _ in range(3):
        for _ in loader:
            pages.add_(1)

# Page faults stand in for the time in the kernel, which would depend on the machine's speed.
machine.kernel_seconds = machine.touched_bytes
torch.set_num_threads(1)
memory = mmap.mmap(-1, 40_000_000, flags=mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
pages = torch.frombuffer(memory, dtype=torch.uint8).zero_()
for name, batches in ("short_epochs", 3), ("long_epochs", 12):
    noted.forget()
    seen[name] = use_during(lambda: epochs(batches))
seen["is_still_routed"] = hasattr(_MultiProcessingDataLoaderIter._try_put_index, "__wrapped__")
dropped = iter(torch.utils.data.DataLoader(range(12), num_workers=1))
next(dropped)
del dropped
seen["workers_after_break"] = len(multiprocessing.active_children())
noted.forget()
seen["persistent"] = use_during(lambda: epochs(12, persistent_workers=True))

class Costly(gymnasium.Wrapper):
    def __init__(self, costs):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.costs = iter(costs)

    def step(self, action):
        clock[0] += next(self.costs)
        return self.env.observation_space.sample(), 0, False, False, {"nested": {"a": 1}}

def step_all(kind, *costs):
    vector = kind([lambda each=each: Costly(each) for each in costs])
    vector.reset()
    for _ in costs[0]:
        vector.step([0] * len(costs))

# The environments move this clock themselves, so that the machine's speed plays no part.
clock = [0]
sacred_guard.integrations.library_use.perf_counter = lambda: clock[0]
for kind in DummyVecEnv, gymnasium.vector.SyncVectorEnv:
    for name, costs in {
        "even": ([900] + [2] * 39, [2] * 40, [2] * 40),
        "one_slow": ([1] * 40, [4] * 40, [1] * 40),
        "each_slow_in_turn": ([7, 1, 1] * 10, [1, 7, 1] * 10, [1, 1, 7] * 10),
    }.items():
        noted.forget()
        step_all(kind, [50] * 30)  # As an evaluation has, which says nothing of the others.
        seen[f"{kind.__name__} {name}"] = use_during(lambda: step_all(kind, *costs))
timed = DummyVecEnv.step_wait, DummyVecEnv._save_obs
seen["is_still_timed"] = any(hasattr(method, "__wrapped__") for method in timed)

weight = torch.ones(1, requires_grad=True)
with torch.profiler.profile(record_shapes=True):
    seen["torch"] = use_during(lambda: weight * 2)
with cProfile.Profile():
    seen["python"] = use_during(optimizer)
seen["plain"] = use_during(optimizer)

def passes(count=3):
    for _ in range(count):
        # The gradients are of the sum (5 by 7), and of the product's two factors.
        (left @ right).sum().backward()

def is_counting():
    return hasattr(torch.autograd._engine_run_backward, "__wrapped__")

left, right = (torch.ones(shape, requires_grad=True) for shape in [(5, 3), (3, 7)])
torch.autograd.set_detect_anomaly(False)
seen["counts_while_off"] = is_counting()
with torch.autograd.set_detect_anomaly(True, check_nan=False):
    seen["no_search"] = use_during(passes)
noted.forget()
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    anomaly_detection = torch.autograd.detect_anomaly()
with anomaly_detection:
    seen["anomaly"] = use_during(passes)
    seen["searched"] = [each[1:] for each in noted.get().nan_searches]
    seen["gradient"] = left.grad.unique().tolist()
    try:
        (-left).sqrt().sum().backward()
    except RuntimeError as error:
        seen["error"] = str(error)
    passes(20)
    seen["still_counts"] = is_counting()
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("libraries"))
        done = execute(sys.executable, script(PROGRAM))
    assert "sacred-guard" not in done.stderr
    return json.loads(done.stdout)


def test_optimizers_that_take_turns_make_one_update(seen):
    assert (seen["sac"], seen["td3"]) == (10, 20)


def test_only_the_wait_for_the_first_batch_belongs_to_the_start_of_workers(seen):
    assert seen["waits"] == ["starting_workers", "awaiting_batch"]
    assert seen["loader"]["loader_workers"] == 2 and seen["loader"]["loader_starts"] > 0
    assert seen["plain"]["loader_starts"] == 0


def test_what_the_steps_after_a_start_of_workers_lose_to_copying_is_measured(seen):
    for name in ("short_epochs", "long_epochs"):
        assert seen[name]["after_fork_seconds"] == pytest.approx(40e6, rel=0.15)
    assert seen["persistent"]["after_fork_seconds"] == 0 and not seen["is_still_routed"]


def test_the_workers_of_an_epoch_that_is_left_early_end_at_once(seen):
    assert seen["workers_after_break"] == 0


@pytest.mark.parametrize("kind", ["DummyVecEnv", "SyncVectorEnv"])
@pytest.mark.parametrize(
    "name, seconds, imbalance",
    [("even", 2, 1), ("one_slow", 2, 2), ("each_slow_in_turn", 3, 7 / 3)],
)
def test_the_slowest_environment_of_each_step_is_timed(seen, kind, name, seconds, imbalance):
    use = seen[f"{kind} {name}"]
    assert (use["environments"], use["environment_seconds"]) == (3, seconds)
    assert use["environment_imbalance"] == pytest.approx(imbalance)


def test_a_vector_environment_is_timed_only_at_first(seen):
    assert not seen["is_still_timed"]


def test_a_profiler_is_noted_while_it_is_on(seen):
    names = [seen[each]["profiler"] for each in ("torch", "python", "plain")]
    assert names == ["torch.profiler", "cProfile" * (sys.version_info < (3, 12)), ""]
    assert seen["torch"]["profiler_options"] == ["record_shapes"]
    assert seen["torch"]["profiled_events"] > 0


def test_what_anomaly_detection_searches_is_counted(seen):
    assert seen["searched"] == [[3, 35 + 15 + 21]] * 3
    use = seen["anomaly"]
    assert use["searched_values"] / use["searched_gradients"] == pytest.approx(71 / 3)
    assert seen["no_search"]["searched_gradients"] == seen["plain"]["searched_gradients"] == 0


def test_the_count_changes_no_gradient_and_hides_no_nan(seen):
    assert seen["gradient"] == [6 * 7] and "returned nan values" in seen["error"]


def test_the_backward_pass_is_patched_only_for_the_first_passes_with_anomaly_detection(seen):
    assert not seen["counts_while_off"] and not seen["still_counts"]
