"""Random programs, run stock and guarded against a real mongod, leave the same documents.

For a longer search, set MONGO_EXAMPLES.
"""

import collections
import contextlib
import copy
import datetime
import decimal
import enum
import os
import uuid
from pathlib import Path

import numpy as np
import pymongo
from bson import Decimal128
from bson.codec_options import TypeRegistry
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sacred import Experiment
from sacred.observers import MongoObserver, RunObserver
from sacred.utils import TimeoutInterrupt, apply_backspaces_and_linefeeds
from support import beat
from support.mongod import stored

from sacred_guard import GuardObserver, open_mongo_run


class Split(str, enum.Enum):
    TRAIN = "train"


CLIENTS = {
    "plain": {},
    "with codecs": {
        "uuidRepresentation": "standard",
        "tz_aware": True,
        "document_class": collections.OrderedDict,
        "type_registry": TypeRegistry(fallback_encoder=lambda value: Decimal128(value)),
    },
    "with preferences": {
        "uuidRepresentation": "javaLegacy",
        "readPreference": "secondaryPreferred",
        "readConcernLevel": "majority",
        "w": "majority",
    },
}
names = st.sampled_from(["loss", "a.b/$c", "$", "", "損失", 7, None, ("val", 1), b"x", Split.TRAIN])
texts = st.text("ab é😀\r\b\n\0$", max_size=12)
unusual = [np.float32(0.1), np.int64(3), b"\xff", datetime.datetime(2001, 2, 3), 2**40, Split.TRAIN]
scalars = st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | texts
scalars |= st.sampled_from(unusual)
keys = st.sampled_from(["z", "a", "x.y", "$k", "", "py/id"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)
coded = st.sampled_from([uuid.UUID(int=5), decimal.Decimal("1.5")])
objects = values | st.sampled_from([np.arange(3), (1, 2), {1: 2}, {3}, list(range(300)), 2**70])
info_keys = st.sampled_from(["z", "m", "a", "x.y", 3])
steps = st.none() | st.integers(0, 99) | st.floats(0, 9)
calls = st.one_of(
    st.tuples(st.just("log"), names, st.floats(), steps),
    st.tuples(st.just("log"), names, values | coded, steps),
    st.tuples(st.just("print"), texts),
    st.tuples(st.sampled_from(["set", "append"]), info_keys, objects),
    st.tuples(st.just("share"), info_keys, info_keys),
    st.tuples(st.just("delete"), info_keys),
    st.tuples(st.just("result"), objects),
    st.tuples(st.just("artifact"), st.binary(max_size=9), st.none() | st.just({"epoch": 1})),
    st.sampled_from([("beat",), ("beat",), ("resource",)]),
)
programs = st.fixed_dictionaries(
    {
        "calls": st.lists(calls, min_size=4, max_size=25),
        "ending": objects | st.sampled_from([ValueError, KeyboardInterrupt, TimeoutInterrupt]),
        "filter": st.sampled_from([None, apply_backspaces_and_linefeeds]),
        "artifact after the end": st.booleans(),
    }
)


class Trial(RunObserver):
    """Runs a program, and notes what the database holds wherever stock Sacred has just written."""

    priority = -1

    def __init__(self, program, database):
        self.program, self.database = copy.deepcopy(program), database
        self.seen, self.run = [], None

    def look(self, *fields):
        documents = stored(self.database, self.run._id)
        self.seen.append({name: documents[name] for name in fields or documents})

    def completed_event(self, *args, **kwargs):
        self.look()

    interrupted_event = failed_event = completed_event

    def perform(self, observers):
        experiment = Experiment("test", save_git_info=False)
        experiment.observers += [*observers, self]
        experiment.captured_out_filter = self.program["filter"]

        @experiment.main
        def train(_run):
            self.run = _run
            for name, *arguments in self.program["calls"]:
                getattr(self, name)(*arguments)
            if isinstance(ending := self.program["ending"], type):
                beat(_run)  # Stock Sacred loses what a run that fails printed after its last beat.
                raise ending
            return ending

        options = {"--beat-interval": 1000, "--capture": "sys", "--loglevel": "CRITICAL"}
        try:
            experiment.run(config_updates={"seed": 1}, options=options)
        except (Exception, KeyboardInterrupt) as error:
            self.seen.append(repr(error))
        if self.program["artifact after the end"]:
            self.artifact(b"late", None)
        self.look()

    def log(self, name, value, step):
        self.run.log_scalar(name, value, step)

    def print(self, text):
        """Stock Sacred's filter forgets its cursor at a beat, and the guard's does not."""
        print(text, end="\n" if self.program["filter"] else "")

    def set(self, key, value):
        self.run.info[key] = value

    def append(self, key, value):
        with contextlib.suppress(AttributeError):
            self.run.info.setdefault(key, []).append(value)

    def share(self, key, other):
        self.run.info[other] = self.run.info.setdefault(key, [1.5])

    def delete(self, key):
        self.run.info.pop(key, None)

    def result(self, value):
        self.run.result = value

    def artifact(self, content, metadata):
        Path("model.bin").write_bytes(content)
        self.run.add_artifact("model.bin", metadata=metadata)
        self.look("artifacts")

    def resource(self):
        Path("data.txt").write_text("data")
        self.run.add_resource("data.txt")
        self.look("resources")

    def beat(self):
        beat(self.run)
        self.look("metrics", "captured_out", "status")


def test_random_programs_leave_the_same_documents(mongod):
    clients = {name: pymongo.MongoClient(mongod.url, **kind) for name, kind in CLIENTS.items()}
    outcomes = collections.Counter()

    def attempt(program, client, guarded, overwrite):
        name = f"{mongod.database}{'guarded' * guarded}"
        observer = MongoObserver(client=clients[client], db_name=name, overwrite=overwrite)
        trial = Trial(program, mongod.client[name])
        trial.perform([observer, *[GuardObserver()] * guarded])
        return trial

    @settings(max_examples=int(os.environ.get("MONGO_EXAMPLES", 12)), phases=[Phase.generate])
    @given(st.lists(programs, min_size=1, max_size=2), st.sampled_from(list(CLIENTS)))
    def compare(attempts, client):
        overwrite = None
        for program in attempts:
            stock, guarded = (attempt(program, client, each, overwrite) for each in (False, True))
            overwrite = stock.run._id
            assert guarded.seen[-1]["status"] == repr(stock.run.status)
            if stock.run._failed_observers or stock.seen[-1]["status"] == "'RUNNING'":
                outcomes["stock failed"] += 1
                return
            assert len(guarded.seen) == len(stock.seen)
            for ours, theirs in zip(guarded.seen, stock.seen):
                assert ours == theirs
            assert read_whole(f"{mongod.address}guarded", overwrite) == read_whole(
                mongod.address, overwrite
            )
            outcomes["equal"] += 1

    try:
        compare()
    finally:
        for client in clients.values():
            client.close()
    assert outcomes["equal"], outcomes


def read_whole(address, run_id):
    with open_mongo_run(address, run_id) as run:
        points = {repr(name): repr(series["values"]) for name, series in run.metrics().items()}
        return points, run.captured_out(), list(run.info())
