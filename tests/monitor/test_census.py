"""What the census finds and how it names it, and that it leaves the program as it was."""

import collections
import contextlib
import functools
import gc
import io
import itertools
import json
import logging
import mmap
import multiprocessing
import os
import py_compile
import queue
import re
import signal
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pandas as pd
import pytest
from support import execute, run_guarded

from sacred_guard.monitor.heap import all_objects, links, watch
from sacred_guard.monitor.heap.census import Census
from sacred_guard.monitor.heap.roots import Roots
from sacred_guard.monitor.heap.trigger import SearchTrigger
from sacred_guard.monitor.heap.watch import GrowthWatch
from sacred_guard.stacks import user_code
from sacred_guard.system import own_buffers
from sacred_guard.system.gauges import Gauges
from sacred_guard.system.tree import ProcessTree


@pytest.fixture(autouse=True)
def only_this_file_is_the_users(monkeypatch):
    """The other test modules of this process would offer lines of their own."""
    modules = Roots.users_modules
    monkeypatch.setattr(
        Roots,
        "users_modules",
        lambda roots: [
            name
            for name in modules(roots)
            if name == __name__ or not name.startswith(("test_", "support", "conftest"))
        ],
    )


class Owner:
    pass


class Looks:
    """Each call searches and follows, as the guard does between two updates."""

    def __init__(self, depth=1, slice_seconds=np.inf):
        self.slice_seconds = slice_seconds
        self.census, self.depth, self.holders = Census(max_visits=50_000), depth, {}
        self.thread = threading.get_ident()

    def __call__(self):
        self.census.begin_search(self.thread, self.depth)
        while self.census.is_searching:
            self.census.go_on(self.slice_seconds)
        self.census.follow(self.thread, count_objects=True)
        self.holders = {each.name: each for each in self.census.with_lines(self.census.take_seen())}


def grown(grow, depth=1, slice_seconds=np.inf):
    """The holders, by name, after a few rounds of growth."""
    look = Looks(depth, slice_seconds)
    for _ in range(5):
        grow()
        look()
    return look.holders


def text_at(file, line):
    return user_code.lines_around(file, line)[line].strip()


def adding_line(holder):
    return text_at(holder.added_at.file, holder.added_at.line)


def reading_lines(holder):
    return [text_at(lines.file, lines.first) for lines in holder.used_at]


def library(source):
    """A module that the guard takes for an installed one."""
    module = types.ModuleType("framework")
    module.__file__ = "/site-packages/framework.py"
    exec(source, vars(module))
    return module


def test_a_container_is_named_by_its_owner_with_the_chain_and_the_line():
    agent = Owner()
    agent.parts = {"critic": Owner()}
    agent.parts["critic"].frames = []

    def step():
        agent.parts["critic"].frames.append(np.zeros(1_000))

    holder = grown(step)["Owner.frames"]
    assert holder.chain.endswith("(): agent.parts['critic'].frames") and holder.limit is None
    assert holder.item_bytes == pytest.approx(8_000, rel=0.05) and not holder.logger
    assert adding_line(holder) == 'agent.parts["critic"].frames.append(np.zeros(1_000))'


def test_a_search_in_slices_finds_the_same_and_holds_nothing_in_between():
    agent, look = Owner(), Looks()
    agent.parts = {"critic": [{"frames": []}]}
    whole, sliced = (
        grown(lambda: agent.parts["critic"][0]["frames"].append(0), slice_seconds=seconds)
        for seconds in (np.inf, -1)
    )
    name = "Owner.parts['critic'][0]['frames']"
    assert whole[name].chain == sliced[name].chain
    look.census.begin_search(look.thread)
    slices = 0
    while look.census.is_searching:
        agent.batch = batch = [Owner()]
        alive = weakref.ref(batch[0])
        look.census.go_on(-1)
        agent.batch = batch = None
        slices += 1
        assert alive() is None
    assert slices > 100


def test_a_search_goes_on_at_each_look_until_it_is_done(monkeypatch):
    monkeypatch.setattr(watch, "_SLICE_SECONDS", 0.0002)
    monkeypatch.setattr(watch, "_MIN_SLICE_SECONDS", 0.0002)
    watched, kept, names = Watched(monkeypatch), [], []
    watched.now = 100
    watched.watch.budget.allows = lambda *_: True  # A slower machine would use it up.
    for _ in range(5):
        kept.append(np.ones(1_000_000))
        for _ in range(1_100):  # Each slice makes at least one visit.
            watched.watch.look()
        names = [holder.name for holder in watched.next_snapshot().holders]
    assert "kept" in names


def test_a_queue_with_no_bound_has_none():
    unbounded, bounded = multiprocessing.Queue(), multiprocessing.Queue(50)
    window = collections.deque(maxlen=sys.maxsize)

    def step():  # `put` would start a thread that takes the items out again.
        unbounded._buffer.append(0), bounded._buffer.append(0), window.append(0)

    limits = {name: holder.limit for name, holder in grown(step).items()}
    expected = {"unbounded._buffer": None, "bounded._buffer": 50, "window": None}
    assert limits.items() >= expected.items()


def test_only_a_container_that_is_written_whole_is_said_to_be():
    logged, table, lines, returns = [], [], [], []

    def save(file):
        json.dump({"rows": logged, "last": returns[-1]}, file)
        pd.DataFrame(table).to_csv(file)
        for line in lines:
            file.write(line)
        file.write(str(np.mean(returns)))

    def step():
        logged.append(0), table.append(0), lines.append(""), returns.append(0)
        save(io.StringIO())

    found = grown(step)
    written = {name for name in found if "written" in found[name].traits}
    assert written == {"logged", "table", "lines"}


@pytest.mark.parametrize("looks_between", [0, 10])
def test_a_small_container_gets_its_line_when_it_grows_a_second_time(looks_between):
    def grow_and_look():
        seldom.append(None)
        look()
        return look.holders["seldom"].added_at

    seldom, look = [], Looks()
    look()
    assert grow_and_look() is None
    for _ in range(looks_between):
        look()
    assert text_at(*grow_and_look()[1:]) == "seldom.append(None)"


def test_what_only_a_frameworks_frame_holds_is_found():
    class Model:
        def __init__(self):
            self.outputs = []

        def training_step(self):
            self.outputs.append(0)

    framework = library(
        "def fit(model, after):\n for _ in range(3):\n  model.training_step()\n  after()"
    )
    look = Looks()
    framework.fit(Model(), look)
    assert look.holders["Model.outputs"].chain == "fit(): model.outputs"


def test_closures_defaults_classes_caches_and_queues_are_searched():
    def recorder():
        trace = []
        return lambda: trace.append(0)

    def remember(memory=[]):  # noqa: B006
        memory.append(0)

    class Registry:
        seen = [0]  # noqa: RUF012

    features = functools.cache(lambda key: key)
    record, backlog, keys = recorder(), queue.Queue(), itertools.count()

    def step():
        record(), remember(), Registry.seen.append(0), features(next(keys))
        backlog.put(0)

    found = grown(step)
    assert {"<lambda>.trace", "remember.memory", "Registry.seen", "features"} <= set(found)
    assert adding_line(found["backlog.queue"]) == "backlog.put(0)"


def test_an_iterator_is_named_and_the_variable_for_its_item_is_not():
    batches, look = itertools.cycle(np.zeros(1_000) for _ in itertools.count()), Looks()
    for longer in map(np.zeros, range(1_000, 5_000, 1_000)):
        longer[0] = next(batches)[0]
        look()
    assert look.holders["batches"].type == "cycle of ndarray" and "longer" not in look.holders
    assert adding_line(look.holders["batches"]) == "longer[0] = next(batches)[0]"


def test_the_iterators_that_a_for_loop_holds_by_no_name_are_found(monkeypatch):
    def batches():
        cache = []
        while True:
            cache.append(0)
            yield np.zeros(10)

    monkeypatch.setattr(all_objects, "_MAX_BLOCKS", np.inf)
    look = Looks(depth=2)
    for _ in itertools.islice(itertools.cycle(batches()), 3):
        look()
    assert look.holders["cache"].chain == "batches(): cache"
    assert any(holder.type == "cycle of ndarray" for holder in look.holders.values())


def test_ipythons_history_is_no_holder(monkeypatch):
    notebook = types.ModuleType("__main__")
    notebook.In = notebook._ih = []
    notebook.Out = notebook._oh = {}
    notebook.losses, notebook.namespace = [], vars(notebook)
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def run_cell():
        cell = sys.modules["__main__"]
        cell.In.append("train()"), cell.losses.append(0)
        cell.Out[len(cell.In)] = vars(cell)[f"_{len(cell.In)}"] = [0]

    assert {name for name in grown(run_cell) if name in vars(notebook)} == {"losses"}


class Replay:
    def __init__(self):
        self.capacity, self.batch_size = 500, 400
        self.columns, self.errors, self.recent = {"state": [], "reward": []}, [], []

    def add(self):
        for name in self.columns:
            column = self.columns[name]
            if len(column) < self.capacity:
                column.append(0)
        self.errors.append(0)
        if len(self.errors) > self.batch_size:
            self.learn()
        self.recent.append(0)
        del self.recent[:-30]


def test_a_bound_is_noticed_only_where_it_bounds():
    replay, ring, window, slots = Replay(), [], collections.deque(maxlen=70), 900

    def step():
        replay.add(), window.append(0)
        if len(ring) < slots:
            ring.append(0)

    limits = {name: holder.limit for name, holder in grown(step).items()}
    expected = {"Replay.columns": 1_000, "Replay.errors": None, "Replay.recent": 30}
    assert limits.items() >= (expected | {"ring": 900, "window": 70}).items()


def test_only_the_lines_that_go_through_a_container_are_recorded():
    def scan(states):
        return any(state < 0 for state in states)

    visited = []

    def step():
        visited.extend(range(len(visited), len(visited) + 3))
        assert visited[-1]
        scan(visited)

    lines = reading_lines(grown(step)["visited"])
    assert sorted(lines) == ["return any(state < 0 for state in states)", "scan(visited)"]


def test_a_line_that_adds_through_a_library_is_named():
    logger = logging.Logger("agent")

    def step():
        logger.addHandler(logging.NullHandler())
        logger.info("stepped")

    holder = grown(step)["logger.handlers"]
    assert adding_line(holder) == "logger.addHandler(logging.NullHandler())"
    assert 'logger.info("stepped")' in reading_lines(holder)


def test_the_hooks_of_all_layers_are_one_holder():
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Tanh(), torch.nn.Linear(1, 1))

    def step():
        for layer in net:
            layer.register_forward_hook(lambda *_: None)
        net(torch.ones(1))

    (holder,) = [each for name, each in grown(step).items() if name.endswith("_forward_hooks")]
    assert (holder.length, holder.containers) == (15, 3)
    assert "register_forward_hook" in adding_line(holder)
    assert "net(torch.ones(1))" in reading_lines(holder)


def test_a_growing_graph_is_named_by_its_variable_and_its_nodes_are_never_counted():
    torch = pytest.importorskip("torch")
    weight, total_loss, look = torch.ones(1, requires_grad=True), 0, Looks(depth=4)
    for _ in range(4):
        for _ in range(1_000):
            loss = (weight * 2).sum()
            total_loss += loss
        look()
    holder = look.holders["total_loss"]
    assert holder.unit == "graph nodes" and holder.length >= 12_000
    assert adding_line(holder) == "total_loss += loss" and "loss" not in look.holders
    assert not [name for name in all_objects.count_types()[0] if re.search(r"Backward\d", name)]


def test_items_are_weighed_with_their_graphs_and_the_arrays_that_they_are_cut_from():
    torch = pytest.importorskip("torch")
    weight, losses, numbers, rows = torch.ones(1, requires_grad=True), [], [], []

    def step():
        losses.append((weight * torch.ones(100_000)).sum())
        numbers.append(losses[-1].detach())
        rows.append(np.ones((100, 500))[0])

    found = grown(step)
    assert found["losses"].item_bytes > 400_000 > 2_000 > found["numbers"].item_bytes
    assert "graph" in found["losses"].traits and "graph" not in found["numbers"].traits
    assert found["rows"].item_bytes > 400_000 and found["rows"].traits == ("view",)


def test_a_data_frame_is_weighed_alone_and_in_a_list():
    table, parts = Owner(), []
    table.rows = part = pd.DataFrame({"step": np.arange(10_000), "loss": np.ones(10_000)})

    def step():
        table.rows = pd.concat([table.rows, part], ignore_index=True)
        parts.append(part.copy())

    found = grown(step)
    assert found["Owner.rows"].length == pytest.approx(6 * 160e3, rel=0.05)
    assert "pd.concat" in adding_line(found["Owner.rows"])
    assert found["parts"].item_bytes == pytest.approx(160e3, rel=0.1)


@pytest.mark.parametrize("keeps", [True, False])
def test_a_linked_structure_is_counted_by_its_class(keeps):
    class Link:
        __slots__ = ("before",)

    def step():
        for _ in range(2_000):
            link = Link()
            link.before, chain.last = chain.last if keeps else None, link

    chain = Owner()
    chain.last = None
    found = [holder for name, holder in grown(step).items() if name == "Link"]
    assert [holder.length for holder in found] == [pytest.approx(10_000, abs=30)] * keeps
    assert [adding_line(holder) for holder in found] == ["link = Link()"] * keeps


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_chain_is_known_wherever_its_oldest_link_lies_in_the_heap(is_linked):
    nodes = [Owner() for _ in range(40)]
    for earlier, node in zip(nodes, nodes[1:]):
        node.before = earlier if is_linked else None
    sampled = nodes[::5]
    found = {links.usual_traits(sampled[n:] + sampled[:n]) for n in range(len(sampled))}
    assert found == {("chain",) if is_linked else ()}


@contextlib.contextmanager
def idle_threads(count):
    def idle():
        state = Owner()
        state.items = [0]
        stop.wait()

    stop, threads = threading.Event(), [threading.Thread(target=idle) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("others", [0, 100])
def test_another_threads_locals_are_searched_when_nothing_else_explains_memory(others):
    def prefetch():
        fetched = []
        while requests.get():
            fetched.append(bytes(10_000))
            requests.task_done()

    requests, prefetcher = queue.Queue(), threading.Thread(target=prefetch, daemon=True)
    with idle_threads(others):
        prefetcher.start()
        with idle_threads(others):
            found = grown(lambda: (requests.put(True), requests.join()), depth=3)
    requests.put(False)
    prefetcher.join()
    assert found["fetched"].chain == "prefetch(): fetched"


def test_the_variables_that_a_search_reads_do_not_grow_with_the_number_of_threads():
    def roots_beside(count):
        roots = Roots()
        roots.in_other_threads = True
        with idle_threads(count):
            return sum(root.function == "idle" for root, _ in roots.everything(0))

    assert 0 < roots_beside(300) <= roots_beside(50) + 5


def test_none_of_the_users_code_runs():
    calls = []

    def called(*_):
        calls.append("called")

    class Meta(type):
        __hash__ = __eq__ = __getattr__ = called

    class Watchful(list, metaclass=Meta):
        __getattribute__ = __len__ = __iter__ = __sizeof__ = __eq__ = __repr__ = called

    class Proxy(metaclass=Meta):
        __dict__ = __class__ = property(called)
        __getattr__ = __bool__ = __eq__ = __hash__ = called

    items, defaults, proxy = Watchful(), collections.defaultdict(list), Proxy()
    found = grown(lambda: list.extend(items, [Watchful(), Proxy()]), depth=2)
    all_objects.count_types()
    assert "items" in found and not calls and not defaults and proxy is not None


def test_the_census_keeps_nothing_alive_and_leaves_arrays_free_to_resize():
    class Local:
        pass

    thing, array, look = Local(), np.zeros(10), Looks(depth=2)
    thing.items = []
    alive = weakref.ref(thing)
    gc.disable()
    try:
        for size in 20, 30, 40:
            thing.items.append(0)
            array.resize(size)
            look()
        del thing
        assert alive() is None and {"Local.items", "array"} <= set(look.holders)
    finally:
        gc.enable()


def test_a_function_that_uses_its_locals_sees_them_unchanged():
    def train():
        seen, step = locals(), 1
        Looks()()
        return "step" in seen, step

    assert train() == (False, 1)


def test_counting_types_does_not_upset_a_thread_that_builds_tuples(monkeypatch):
    stop, errors = threading.Event(), []

    def build():
        try:
            while not stop.is_set():
                tuple(str(number) for number in range(3_000))
        except SystemError as error:
            errors.append(error)

    monkeypatch.setattr(all_objects, "_MAX_BLOCKS", np.inf)
    thread = threading.Thread(target=build)
    thread.start()
    counted = [all_objects.count_types()[0] for _ in range(5)]
    stop.set()
    thread.join()
    assert not errors and all(each["function"] > 0 for each in counted)


class Watched:
    """A watch on a clock that the test moves, with a count of its searches."""

    def __init__(self, monkeypatch):
        self.now, self.searches, search = 0.0, [], Census.begin_search
        self.watch = GrowthWatch(clock=lambda: self.now)

        def counted(*arguments, **keywords):
            self.searches.append(self.now)
            search(*arguments, **keywords)

        monkeypatch.setattr(Census, "begin_search", counted)

    def next_snapshot(self):
        self.watch.look()
        snapshot = self.watch.read(self.now, 0, threading.get_ident())
        self.now += self.watch.seconds_to_next_snapshot(self.now)
        return snapshot


def test_the_first_update_is_not_searched_and_a_leak_of_day_six_is_named(monkeypatch):
    watched, kept = Watched(monkeypatch), []
    watched.now = 100
    watched.next_snapshot()
    assert not watched.searches
    watched.now = 6 * 86_400
    watched.next_snapshot(), watched.next_snapshot()
    names = set()
    while "kept" not in names and len(kept) < 30:  # A slower machine needs more slices.
        kept.append(np.ones(2_000_000))
        names = {holder.name for holder in watched.next_snapshot().holders}
    assert "kept" in names


@pytest.mark.parametrize("is_the_guards", [True, False])
def test_memory_that_training_takes_during_a_search_is_searched(monkeypatch, is_the_guards):
    def take():
        pages = mmap.mmap(-1, 2 << 20, mmap.MAP_SHARED)  # Each small page is then a fault.
        pages[:: mmap.PAGESIZE] = bytes(len(pages) // mmap.PAGESIZE)
        kept.append(pages)

    def search(*_):
        for _ in range(20):
            if is_the_guards:
                take()
            else:
                (trainer := threading.Thread(target=take)).start()
                trainer.join()
        yield from ()

    watched, kept, excused = Watched(monkeypatch), [], []
    monkeypatch.setattr(SearchTrigger, "excuse", lambda _, taken: excused.append(taken))
    monkeypatch.setattr(Census, "_steps", search)
    watched.next_snapshot()
    watched.now = 10
    watched.next_snapshot()
    assert excused == [pytest.approx(42e6 * is_the_guards, abs=5e6)]


@pytest.mark.parametrize(
    ("is_the_guards", "megabytes", "is_searched"),
    [(True, 8, False), (False, 8, True), (True, 40, True)],
)
def test_the_guards_own_buffers_call_for_no_search_within_their_bound(
    monkeypatch, is_the_guards, megabytes, is_searched
):
    def take():
        pages = mmap.mmap(-1, megabytes * 1_000_000, flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[:: mmap.PAGESIZE] = b"x" * len(range(0, len(pages), mmap.PAGESIZE))
        return pages

    watched = Watched(monkeypatch)
    watched.now = 1
    watched.watch.read(watched.now, 0, threading.get_ident())
    monkeypatch.setattr(GrowthWatch, "_has_work", lambda _: False)
    with own_buffers.counting(take) if is_the_guards else take():
        watched.watch.read(watched.now, 0, threading.get_ident())
    assert watched.watch.wants_search == is_searched


def test_a_signal_handlers_exception_passes_through_a_look(monkeypatch):
    def time_is_up(*_):
        raise TimeoutError

    def search(*_, **__):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        caught.wait()

    watched, caught = Watched(monkeypatch), threading.Event()
    watched.next_snapshot()
    watched.now = 10
    monkeypatch.setattr(Census, "begin_search", search)
    before = signal.signal(signal.SIGUSR1, time_is_up)
    try:
        with pytest.raises(TimeoutError):
            watched.watch.look()
    finally:
        caught.set()
        signal.signal(signal.SIGUSR1, before)


def test_descriptors_and_threads_are_reported_once_they_have_risen(tmp_path):
    gauges, stop = Gauges(ProcessTree()), threading.Event()
    assert gauges.read(0, 0).holders == ()
    files = [(tmp_path / f"shard{number}").open("w") for number in range(30)]
    for _ in range(10):
        threading.Thread(target=stop.wait).start()
    found = {holder.unit: holder for holder in gauges.read(1, 1).holders}
    stop.set()
    for file in files:
        file.close()
    assert set(found) == {"threads", "descriptors"} and found["descriptors"].limit > 30


def test_a_mapped_file_is_not_counted_as_memory(tmp_path):
    np.save(tmp_path / "data.npy", np.ones(6_000_000))
    if subprocess.check_output(["stat", "-fc%T", tmp_path]).strip() == b"tmpfs":
        pytest.skip("a file in tmpfs does take memory")
    gauges = Gauges(None)
    before = gauges.read(0, 0).rss_bytes
    mapped = np.load(tmp_path / "data.npy", mmap_mode="r")
    assert mapped.sum() and gauges.read(1, 0).rss_bytes < before + 10e6


def test_pages_that_a_grandchild_shares_are_counted_once(spawn):
    program = "import os, sys; data = b'x' * 80_000_000; os.fork() or print(flush=True); input()"
    child = spawn([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    snapshot = Gauges(ProcessTree(child.pid)).read(0, 0)
    os.write(child.stdin.fileno(), b"\n")
    child.stdin.close()
    child.stdin = None
    (group,) = snapshot.children
    assert snapshot.rss_bytes > 80e6 and group.rss_bytes > 80e6
    assert group.rss_bytes - group.inherited_bytes < 10e6


def test_a_pass_over_the_heap_leaves_no_garbage_that_holds_the_programs_objects(monkeypatch):
    monkeypatch.setattr(all_objects, "_MAX_BLOCKS", np.inf)
    things = [Owner() for _ in range(1_000)]
    references = list(map(weakref.ref, things))
    gc.disable()
    try:
        all_objects.count_types(), all_objects.nameless_iterators(["yield cycle"])
        del things
        assert not any(reference() for reference in references)
    finally:
        gc.enable()


def test_saving_a_figure_goes_through_the_artists_that_pyplot_keeps():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("Agg")

    def render(path=None):
        plt.imshow(np.ones((2, 2)))
        if path:
            plt.savefig(path)

    holder = grown(render)["Axes._children"]
    plt.close("all")
    assert "plt.imshow" in adding_line(holder) and "plt.savefig(path)" in reading_lines(holder)


def test_the_guards_own_waiting_points_are_no_holder():
    def body(run):
        mine = []

        def grow():
            for step in range(300):
                run.log_scalar("loss", 1.0, step)
                mine.append(step)

        return list(grown(grow))

    names = run_guarded(body).result
    assert "mine" in names and not any("points" in name for name in names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_search_to_any_depth_imports_nothing_and_finds_the_line(tmp_path, encoding):
    program = """
import sys, threading
from sacred_guard.monitor.heap.census import Census
from sacred_guard.stacks.user_code import lines_around

census, thread, loaded = Census(1_000), threading.get_ident(), dict(sys.modules)
for depth in range(1, 7):
    kept.append(bytes(9_000))
    census.begin_search(thread, depth)
    while census.is_searching:
        census.go_on(1)
    census.follow(thread, count_objects=True)
    holders = {each.name: each for each in census.with_lines(census.take_seen())}
_, file, line = holders["train.kept"].added_at
print(lines_around(file, line)[line].strip(), sys.modules.keys() - loaded.keys())
"""
    # From a compiled file, Python itself has had no need of a codec or of unicodedata.
    (tmp_path / "train.py").write_text(f"kept = größe = []{program}", encoding=encoding)
    py_compile.compile(str(tmp_path / "train.py"))
    assert (
        execute(sys.executable, "-c", "import train").stdout == "kept.append(bytes(9_000)) set()\n"
    )
