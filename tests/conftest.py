import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from support.mongod import Mongod

import sacred_guard
from sacred_guard.runtime import boundary

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever modules happen to be loaded, which would make the
# examples depend on the order of the tests.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and no patch, and fails if the guard hid an error from it."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SACRED_GUARD")]:
        monkeypatch.delenv(name)
    boundary.problems.clear()
    boundary.skipped.clear()
    yield
    sacred_guard.uninstall()
    assert boundary.problems == {}


@pytest.fixture
def problems(isolated):
    """For a test that expects the guard to report something."""
    yield boundary.problems
    sacred_guard.uninstall()
    boundary.problems.clear()


@pytest.fixture
def spawn():
    """Starts processes, and ends those that a failing test leaves behind."""
    started = []

    def start(*args, **kwargs):
        started.append(subprocess.Popen(*args, **kwargs))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def shared_mongod(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture
def mongod(shared_mongod):
    """A running server, and in `database` a name that no other test has used."""
    shared_mongod.start()
    shared_mongod.database = f"test{os.urandom(4).hex()}"
    return shared_mongod


@pytest.fixture(params=["torch.utils.tensorboard", "tensorboardX"])
def library(request):
    """Each of the two libraries that have a SummaryWriter."""
    return pytest.importorskip(request.param)
