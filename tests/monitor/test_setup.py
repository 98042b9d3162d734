"""What a run records about its set-up."""

import importlib.util
import os
import shutil
import sys
import time
import types
from pathlib import Path

import pytest
from support import execute, guard_run, require, script

from sacred_guard import check
from sacred_guard.monitor.setup import process
from sacred_guard.system.checkout import checkout_around, uncommitted_changes


def git(*words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    return execute("git", *identity, *words).stdout.strip()


@pytest.fixture
def commit():
    require(shutil.which("git"), "git")
    git("init")
    Path("model.py").write_text("WIDTH = 1\n")
    git("add", ".")
    git("commit", "-m", "First")
    return git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    "words, named",
    [
        ("data.csv --fast -n -1", {"arguments": "data.csv", "--fast": "", "-n": "-1"}),
        ("--sizes 1 2 --lr=3 +env.id=Ant", {"--sizes": "1 2", "--lr": "3", "+env.id": "Ant"}),
        ("--api_key c2VjcmV0== --lr 3", {"--api_key": "***", "--lr": "3"}),
        ("--password -hunter2", {"--password": "***"}),
        ("--opts DB.PASSWORD hunter2 LR 3", {"--opts": "DB.PASSWORD *** LR 3"}),
        ("-m mongodb://ann:hunter2@db/runs", {"-m": "mongodb://ann:***@db/runs"}),
        ("--name secrets --max_tokens 4096", {"--name": "secrets", "--max_tokens": "4096"}),
    ],
)
def test_arguments_are_sorted_by_name_and_masked(words, named):
    assert process.named_arguments(words.split()) == named


def test_versions_are_read_without_running_any_of_the_programs_code(monkeypatch):
    class Watchful(types.ModuleType):
        def __getattribute__(self, name):
            raise AssertionError(name)

    watchful = types.ModuleType("watchful")
    vars(watchful).update(__file__="/lib/watchful/__init__.py", __version__="3.1")
    watchful.__class__ = Watchful
    Path("Sleepy-2.0.dist-info").mkdir()
    Path("unused-1.0.dist-info").mkdir()
    spec = importlib.util.spec_from_file_location("sleepy", script("1 / 0", name="sleepy.py"))
    spec.loader = importlib.util.LazyLoader(spec.loader)
    spec.loader.exec_module(sleepy := importlib.util.module_from_spec(spec))
    with monkeypatch.context() as patch:
        for name, module in {"watchful": watchful, "sleepy": sleepy, "blocked": None}.items():
            patch.setitem(sys.modules, name, module)
        found = dict(process.imported_packages())
    assert (found["watchful"], found["sleepy"]) == ("3.1", "2.0")
    assert found["pytest"] == pytest.__version__ and not {"json", "unused"} & found.keys()


def test_the_commit_is_read_from_any_kind_of_checkout(commit):
    git("worktree", "add", "other")
    git("worktree", "add", "--detach", "detached")
    Path("deep/inside").mkdir(parents=True)
    for _ in ("loose", "packed"):
        for folder in ("deep/inside", "other", "detached"):
            assert checkout_around(os.path.abspath(folder)).commit == commit
        git("pack-refs", "--all")


def test_uncommitted_changes_are_those_of_the_start_and_the_index_is_left_alone(commit):
    checkout, index = checkout_around(os.getcwd()), Path(".git/index").read_bytes()
    os.utime("model.py", (1, 1))  # `git status` would refresh the index for this.
    Path("untracked.txt").touch()
    assert uncommitted_changes(checkout, time.time()) == ""
    digests = set()
    for width in (2, 3, 2):
        Path("model.py").write_text(f"WIDTH = {width}\n")
        digests.add(uncommitted_changes(checkout, time.time() + 1))
    assert len(digests) == 2 and all(digests)
    assert uncommitted_changes(checkout, time.time() - 60) is None
    assert Path(".git/index").read_bytes() == index
    git("commit", "-am", "Second")
    assert uncommitted_changes(checkout, time.time() + 1) is None


def test_a_run_records_its_set_up_and_meets_no_child(commit):
    Path("model.py").write_text("WIDTH = 2\n")
    script("__version__ = '0.5.1'", name="tiktoken.py")
    program = """
        import pathlib, signal, time, tiktoken, sacred_guard
        children = []
        signal.signal(signal.SIGCHLD, lambda *_: children.append(1))
        end = time.monotonic() + 60
        while time.monotonic() < end:
            time.sleep(0.02)
            sacred_guard.update()
            if any(b"uncommitted" in path.read_bytes() for path in pathlib.Path("out").iterdir()):
                break
        assert not children
    """
    words = ("--lr", "3", "hf_token=hunter2")
    guard_run("--out", "out", script(program), *words, MKL_NUM_THREADS="3", PRIVATE="hunter2")
    setup = check("out").runs[0].timeline.setup
    assert setup.arguments == {"--lr": "3", "hf_token": "***"}
    assert setup.variables["MKL_NUM_THREADS"] == "3" and ("tiktoken", "0.5.1") in setup.packages
    assert setup.commit == commit and setup.uncommitted
    assert not any(b"hunter2" in path.read_bytes() for path in Path("out").iterdir())


def test_torchs_threads_are_counted():
    torch = pytest.importorskip("torch")
    assert process.thread_counts() == {"torch": torch.get_num_threads()}
