"""Each leak that report/wording/advice.py knows, with that advice applied when `fixed`.

Run as a program with the names of cases, it prints the findings of each as JSON. A case runs in a
forked process, whose memory is real and whose clock is not, so the machine's speed plays no part.
"""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import gc
import itertools
import json
import logging.handlers
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import types
import weakref

import numpy as np

import sacred_guard
from sacred_guard.diagnosis.growth.job import judge_growth
from sacred_guard.integrations import threads as thread_patch
from sacred_guard.model import Timeline
from sacred_guard.monitor.heap.watch import GrowthWatch
from sacred_guard.report.wording import growth
from sacred_guard.runtime.patches import Patches
from sacred_guard.stacks import user_code

ROUNDS, SECONDS_A_ROUND, HORIZON, FREE_BYTES = 18, 600, 1e7, 2e9
CASES, snapshots = {}, []


def case(function):
    CASES[function.__name__] = function
    return function


def updates(worker=False):
    now = 0
    watch = GrowthWatch(worker=worker, clock=lambda: now)
    for update in range(ROUNDS):
        yield update
        now += SECONDS_A_ROUND
        snapshot = watch.read(now, update, threading.get_ident())
        snapshots.append(dataclasses.replace(snapshot, free_bytes=FREE_BYTES))


def frame():
    return np.ones(160_000)


@case
def descriptors(fixed):
    for _ in updates():
        opened = os.open(os.devnull, os.O_RDONLY)
        if fixed:
            os.close(opened)


class Prefetcher(threading.Thread):
    def __init__(self, ends):
        super().__init__(daemon=True)
        self.batches, self.ends = queue.Queue(), ends

    def run(self):
        self.batches.put(frame())
        threading.Event().wait(0 if self.ends else None)


@case
def threads(fixed):
    """Each has a queue and a batch of its own, which are counted as objects."""
    thread_patch.LIBRARIES[0].patch(threading, Patches(), None)
    for _ in updates():
        for prefetcher in [Prefetcher(fixed) for _ in range(10)]:
            prefetcher.start()
            if fixed:
                prefetcher.join()


@case
def processes(fixed):
    for _ in updates():
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        if fixed:
            child.communicate()


@case
def writers(fixed):
    from tensorboardX import SummaryWriter

    for update in updates():
        writer = SummaryWriter(f"runs/{fixed}/{update}")
        if fixed:
            writer.close()


@case
def inherited(fixed):
    count = 120_000
    boxes = np.ones((count, 100)) if fixed else [bytes([1]) * 800 for _ in range(count)]

    def worker():
        for update in updates(worker=True):
            assert all(boxes[row][0] for row in range(0, update * count // ROUNDS, 4))
        return snapshots

    snapshots.extend(forked(worker))


@case
def hooks(fixed):
    layer = sys.modules["torch"].nn.Identity()
    for _ in updates():
        handle = layer.register_forward_hook(functools.partial(print, frame()))
        if fixed:
            handle.remove()


@case
def handlers(fixed):
    logger = logging.Logger("agent")
    for _ in updates():
        handler = logging.handlers.BufferingHandler(9)
        handler.buffer.append(frame())
        logger.addHandler(handler)
        if fixed:
            logger.removeHandler(handler)


@case
def metric(fixed):
    torch, auroc = sys.modules["torch"], sys.modules["torchmetrics"].AUROC(task="binary")
    for _ in updates():
        auroc.update(torch.rand(100_000), torch.ones(100_000, dtype=torch.long))
        if fixed:
            auroc.reset()


@case
def figures(fixed):
    plt = sys.modules["matplotlib.pyplot"]
    for _ in updates():
        fig = plt.figure()
        fig.figimage(frame().reshape(400, 400))
        if fixed:
            plt.close(fig)


@case
def artists(fixed):
    axes = sys.modules["matplotlib.pyplot"].gca()
    image = axes.imshow(np.ones((2, 2)))
    for _ in updates():
        if fixed:
            image.set_data(frame().reshape(400, 400))
        else:
            axes.imshow(frame().reshape(400, 400))


def loss_with_graph():
    torch = sys.modules["torch"]
    return (torch.ones(1, requires_grad=True) * torch.ones(300_000)).sum()


@case
def graph(fixed):
    total_loss = 0
    for _ in updates():
        total_loss += loss_with_graph().detach() if fixed else loss_with_graph()


@case
def running_mean(fixed):
    torch = sys.modules["torch"]
    mean = torch.zeros(4)
    for _ in updates():
        batch_mean = loss_with_graph() * torch.ones(4)
        with torch.no_grad() if fixed else contextlib.nullcontext():
            mean = 0.9 * mean + 0.1 * batch_mean


@case
def batches(fixed):
    torch, outputs = sys.modules["torch"], []
    for _ in updates():
        images = torch.ones(300_000)
        (loss := (torch.ones(1, requires_grad=True) * images).sum()).backward()
        outputs.append({"loss": loss.item()} if fixed else {"loss": loss, "images": images})


@case
def records(fixed):
    episodes = []
    for update in updates():
        episodes.append({"step": update} if fixed else {"step": update, "video": frame()})


@case
def rows(fixed):
    table = []
    for _ in updates():
        table.append(frame().tobytes())
        with open("table", "ab" if fixed else "wb") as file:
            file.writelines(table)
        if fixed:
            table.clear()
    assert os.path.getsize("table") == ROUNDS * frame().nbytes
    os.remove("table")


@case
def graphs(fixed):
    losses = []
    for _ in updates():
        losses.append(loss_with_graph().item() if fixed else loss_with_graph())


@case
def cycle(fixed):
    def forever():
        while True:
            yield from loader

    loader = (frame() for _ in range(ROUNDS))
    batches = forever() if fixed else itertools.cycle(loader)
    for _ in updates():
        next(batches)


@case
def views(fixed):
    heads = []
    for _ in updates():
        heads.append(frame()[:4].copy() if fixed else frame()[:4])


@case
def exceptions(fixed):
    def fit():
        batch = {"frames": frame()}
        raise FloatingPointError(len(batch))

    skipped = []
    for _ in updates():
        try:
            fit()
        except FloatingPointError as error:
            skipped.append(repr(error) if fixed else error)


@case
def shared(fixed):
    labels = []
    for _ in updates():
        batch = sys.modules["torch"].ones(8).share_memory_()
        labels.append(batch.clone() if fixed else batch)


@case
def cache(fixed):
    features = functools.lru_cache(maxsize=100 if fixed else None)(lambda _: frame())
    for update in updates():
        features(update)


@case
def backlog(fixed):
    waiting = queue.Queue()
    for _ in updates():
        waiting.put(frame())
        if fixed:
            waiting.get()


@case
def concatenated(fixed):
    dataset = frame()
    for _ in updates():
        dataset = np.concatenate([dataset[-1_000:] if fixed else dataset, frame()])


class Node:
    def __init__(self, parent):
        self.parent, self.state = parent, np.ones(2_000)


@case
def chain(fixed):
    leaf = None
    for _ in updates():
        for _ in range(150):
            leaf = Node(None if fixed else leaf)


class Clip:
    def __init__(self, refer):
        self.frames, self.reader = np.ones(2_000), types.SimpleNamespace(clip=refer(self))


@case
def cycles(fixed):
    gc.disable()  # As if each had outlived the young collections, and no full one were due.
    for _ in updates():
        for _ in range(150):
            Clip(weakref.proxy if fixed else lambda clip: clip)


@case
def objects(fixed):
    """What holds them is native code, so nothing that can be seen chooses a fix."""
    for _ in updates():
        for _ in range(150):
            held = ctypes.py_object(Node(None))
            if not fixed:
                ctypes.pythonapi.Py_IncRef(held)


@case
def table(fixed):
    seen = {}
    for update in updates():
        seen[update] = frame()
        if fixed:
            seen.clear()


@case
def tensors(fixed):
    outputs = []
    for _ in updates():
        output = sys.modules["torch"].ones(300_000)
        outputs.append(output.mean().item() if fixed else output)


@case
def frames(fixed):
    kept = collections.deque(maxlen=100) if fixed else []
    for _ in updates():
        kept.append(frame())


def in_sacred(body, capture="no", **settings):
    """Call `body(run)` in a real run, with the guard's caps if it is given settings."""
    if settings:
        sacred_guard.install(quiet=True, **settings)
    sacred = sys.modules["sacred"]
    experiment = sacred.Experiment("leak", save_git_info=False)
    experiment.observers.append(sacred.observers.FileStorageObserver("runs"))
    experiment.main(lambda _run: body(_run))
    experiment.run(options={"--loglevel": "ERROR", "--capture": capture, "--beat-interval": 1e4})


@case
def info(fixed):
    def train(run):
        for update in updates():
            run.info.setdefault("notes", []).extend(str(update) * (9_000 + n) for n in range(150))
            run._emit_heartbeat() if fixed else None
        run.info.clear()

    in_sacred(train, **({"cap_info": True, "history_items": 20} if fixed else {}))


@case
def info_tensors(fixed):
    def train(run):
        for _ in updates():
            logits = sys.modules["torch"].ones(300_000)
            run.info.setdefault("logits", []).append(logits.mean().item() if fixed else logits)
        run.info.clear()

    in_sacred(train)


@case
def logger(fixed):
    def train(run):
        for _ in updates():
            print(("x" * 999 + "\n") * 1_200, file=sys.stderr)
            run._emit_heartbeat() if fixed else run._get_captured_output()

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    in_sacred(train, capture="sys", **({"output_tail_chars": 10_000} if fixed else {}))


@case
def tracker(fixed):
    log = logging.Logger("agent")
    log.addHandler(logging.handlers.BufferingHandler(sys.maxsize))
    for _ in updates():
        log.error("frame %s", frame().mean() if fixed else frame())


@case
def allocator(fixed):
    """Small blocks between large ones that are freed, whose holes are too small to use again."""
    malloc, free, mallopt = (getattr(ctypes.CDLL(None), n) for n in ("malloc", "free", "mallopt"))
    malloc.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    mmap_threshold = -3  # What MALLOC_MMAP_THRESHOLD_ sets.
    mallopt(mmap_threshold, 65_536 if fixed else 30_000_000)
    for update in updates():
        large = malloc(size := 2_000_000 + 30_000 * update)
        ctypes.memset(large, 1, size)
        # It is too large for a hole, and is never written to, so it takes no memory itself.
        malloc(size + 10_000)
        free(large)


def forked(function, *arguments):
    ours, theirs = multiprocessing.Pipe()
    if not os.fork():
        try:
            theirs.send(function(*arguments))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    theirs.close()
    result = ours.recv()
    os.wait()
    return result


def findings_of(name, fixed):
    CASES[name](fixed)
    faults = judge_growth([Timeline("journal", [], snapshots)], HORIZON).faults
    return [
        {
            "culprit": found.culprit,
            "advice": found.advice,
            "line": found.location and source_of(found.location),
        }
        for found in map(growth.finding, faults)
    ]


def source_of(location):
    file = user_code.short_name(__file__)
    return user_code.lines_around(file, location.line)[location.line].strip()


if __name__ == "__main__":
    import matplotlib.pyplot
    import sacred  # noqa: F401
    import tensorboardX  # noqa: F401

    matplotlib.use("Agg")
    if "metric" in sys.argv:
        import torch
        import torchmetrics  # noqa: F401

        torch.set_num_threads(1)
    names = sys.argv[1:]
    print(
        json.dumps({n: [forked(findings_of, n, fixed) for fixed in (False, True)] for n in names})
    )
