"""The process that recorded a journal."""

from __future__ import annotations

from dataclasses import dataclass

#: The `program` of the empty journal that stands for a launch in which nothing was recorded.
LAUNCHER = "sacred-guard run"


@dataclass(frozen=True)
class Process:
    job: str  # The same in all the processes of one run.
    host: str
    pid: int
    started: float
    program: str = ""
    rank: int | None = None
    worker: str = ""  # Its name as a worker. Empty in the process that leads a job or a rank.
    watch_only: bool = False
    job_folder: str = ""  # Where the job's other processes may have put their journals.
    role: str = ""  # What like workers share, such as "DataLoader worker".
    home: str = ""  # The folder of its Sacred run or writer, wherever this journal lies.
    parent: int | None = None  # Of a rank. Those of one launcher on one host share it.
    #: Where `pid` has its meaning, and when the process started. They tell whether it is alive.
    pid_space: str = ""
    birth: str = ""
