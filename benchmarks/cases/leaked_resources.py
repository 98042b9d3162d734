"""Leaks of processes, native memory, descriptors and threads."""

import ctypes
import os
import subprocess
import tempfile
import threading
import time

from .job import case


@case("other", "child processes", leak=True)
def idle_children(job):
    while True:
        for _ in range(25):
            job.train()
            yield
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        if not job.strength:
            child.communicate()


@case("other", "native", leak=True)
def native_memory(job):
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    while True:
        job.train()
        block = ctypes.c_void_p(library.malloc(job.leak_bytes))
        ctypes.memset(block, 1, job.leak_bytes)
        if not job.strength:
            library.free(block)
        yield


@case("other", "descriptors", leak=True)
def open_files(job):
    while True:
        for _ in range(10):
            job.train()
            yield
        descriptor, _ = tempfile.mkstemp(dir=".")
        if not job.strength:
            os.close(descriptor)


@case("other", "threads", leak=True)
def idle_threads(job):
    while True:
        for _ in range(20):
            job.train()
            yield
        threading.Thread(
            target=time.sleep, args=(999 if job.strength else 0.1,), daemon=True
        ).start()
