"""Self-play looks up each position in an SQLite table that has no index."""

import random
import sqlite3

from common import FIXED, on_gpu, steps
from sacred import Experiment
from sacred.observers import FileStorageObserver

experiment = Experiment("self_play", save_git_info=False)
experiment.observers.append(FileStorageObserver("runs"))


def visits(book, position):
    return book.execute("select count(*) from games where position = ?", [position]).fetchone()[0]


@experiment.main
def train(_run):
    book = sqlite3.connect(":memory:")
    book.execute("create table games (position integer)")
    if FIXED:
        book.execute("create index by_position on games (position)")
    for game in steps():
        on_gpu()
        positions = [random.getrandbits(24) for _ in range(30)]
        _run.log_scalar("repeats", sum(visits(book, position) for position in positions), game)
        book.executemany("insert into games values (?)", zip(positions))


experiment.run()
