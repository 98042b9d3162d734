import os
import sys

import pytest
from support import execute, script

from sacred_guard.runtime.descriptors import Descriptor

OPENING = """
import os, posix
from sacred_guard.runtime.descriptors import Descriptor

def close_each():
    for number in range(3, 2000):
        try:
            os.close(number)
        except OSError:
            pass

def cover_each():
    for number in (named.number, nameless.number):
        os.dup2(1, number)

theirs = os.open("theirs", os.O_WRONLY | os.O_CREAT)
named, nameless = Descriptor("named", os.O_RDWR | os.O_CREAT | os.O_TRUNC), Descriptor.nameless()
os.write(named.number, b"kept")
os.write(nameless.number, b"kept")
"""


@pytest.mark.parametrize("closing", ["os.closerange(3, 2000)", "close_each()", "cover_each()"])
def test_the_guards_files_outlast_a_program_that_closes_every_descriptor(closing):
    check = """
assert os.pread(named.number, 9, 0) == os.pread(nameless.number, 9, 0) == b"kept"
print(os.path.exists(f"/dev/fd/{theirs}"))
"""
    done = execute(sys.executable, script(OPENING, closing, check))
    assert done.stdout.strip() == str(closing == "cover_each()")


def test_a_number_that_native_code_closed_and_reused_is_left_to_the_program():
    check = """
taken = named.number, nameless.number
posix.closerange(3, 2000)
mine = os.open("mine", os.O_WRONLY | os.O_CREAT)
for number in taken:
    posix.dup2(mine, number)
assert os.pread(named.fileno(), 9, 0) == b"kept"
named.close()
nameless.close()
for number in taken:
    os.write(number, b"mine")
"""
    execute(sys.executable, script(OPENING, check))
    with open("mine") as file:
        assert file.read() == "minemine"


@pytest.mark.parametrize("closing", ["os.closerange(3, 2000)", "close_each()"])
def test_a_file_that_a_library_opens_for_the_guard_does_not_take_the_programs_with_it(closing):
    check = f"""
import contextlib, threading, time
from sacred_guard.runtime import job_queue, threads
threads._LONGEST_AWAITED_SECONDS = 60
has_opened, jobs = threading.Event(), job_queue.JobQueue("reading")

def read():
    with contextlib.suppress(OSError), open("theirs"):
        has_opened.set()
        time.sleep(0.2)

jobs.submit(read)
has_opened.wait()
{closing}
mine = [os.open("mine", os.O_WRONLY | os.O_CREAT) for _ in range(5)]
jobs.wait(60)
for number in mine:
    os.write(number, b"mine")
"""
    assert execute(sys.executable, script(OPENING, check)).stderr == ""


def test_closing_every_descriptor_does_not_wait_for_good_on_a_job_that_is_stuck():
    check = """
import threading
from sacred_guard.runtime.job_queue import JobQueue
has_begun = threading.Event()
JobQueue("frozen").submit(lambda: (has_begun.set(), threading.Event().wait()))
has_begun.wait()
os.closerange(3, 2000)
close_each()
print("closed")
"""
    assert execute(sys.executable, script(OPENING, check)).stdout == "closed\n"


def test_a_file_closes_with_its_last_reference_and_os_is_restored():
    check = """
number = named.number
del named
nameless.close()
assert not os.path.exists(f"/dev/fd/{number}")
assert (os.close, os.closerange, os.dup2) == (posix.close, posix.closerange, posix.dup2)
"""
    assert execute(sys.executable, script(OPENING, check)).stderr == ""


def test_a_closed_file_is_not_opened_again():
    with Descriptor("file", os.O_WRONLY | os.O_CREAT) as file:
        pass
    with pytest.raises(OSError):
        file.fileno()


#: The guard opens and reads on one thread. The program closes all on another, and opens its own
#: files. Each is held at every one of its system calls in turn, while the other runs.
INTERLEAVING = """
import itertools, os, sys, threading
from sacred_guard.runtime.descriptors import Descriptor, read_start

def guard():
    file = Descriptor.nameless()
    os.write(file.number, b"guard")
    made.append((file, read_start("known", 9)))

def program():
    os.closerange(3, 2000)
    mine.extend(os.open("mine", os.O_RDWR | os.O_CREAT) for _ in range(3))

def start(work, held_at):
    calls, is_held, may_go_on = itertools.count(), threading.Event(), threading.Event()

    def hold(frame, event, function):
        is_system_call = event.startswith("c_") and function.__module__ in ("posix", "fcntl")
        if is_system_call and next(calls) == held_at:
            is_held.set()
            may_go_on.wait()

    def run():
        sys.setprofile(hold)
        try:
            work()
        finally:
            is_held.set()

    thread = threading.Thread(target=run)
    thread.start()
    is_held.wait(0.05)  # The guard may be waiting for the program.
    return thread, may_go_on

open("known", "w").write("known")
already_open = Descriptor("known", os.O_RDONLY)
for guard_at, program_at, flip in itertools.product(range(30), (2, 4, 99), (1, -1)):
    made, mine = [], []
    started = [start(*each) for each in [(guard, guard_at), (program, program_at)][::flip]]
    for thread, may_go_on in started[::-1]:
        may_go_on.set()
        thread.join(0.05)
    for thread in threading.enumerate()[1:]:
        thread.join()
    ((file, text),) = made
    assert (os.pread(file.number, 9, 0), text) == (b"guard", b"known")
    assert len(set(mine)) == 3
    for number in mine:
        assert os.path.samestat(os.fstat(number), os.stat("mine")) and not os.fstat(number).st_size
        os.close(number)
    file.close()
"""


def test_closing_every_descriptor_harms_nobody_at_any_moment_of_the_guards_opening():
    assert execute(sys.executable, script(INTERLEAVING)).stderr == ""


#: A thread of the guard opens and closes the only file, and is held at each of its lines in turn.
#: Meanwhile the program makes the guard open a file, and closes every descriptor.
ONLY_FILE = """
import itertools, os, posix, sys, threading
from sacred_guard.runtime import descriptors
descriptors._MAX_PATCHING_SECONDS = 60

def guard(held_at):
    def hold(frame, event, _):
        if event == "line" and next(lines) == held_at:
            is_held.set()
            may_go_on.wait()
        return hold if frame.f_code.co_filename == descriptors.__file__ else None

    sys.settrace(hold)
    descriptors.Descriptor("train.py", os.O_RDONLY, brief=True).close()
    is_held.set()

def program():
    with descriptors.Descriptor.nameless() as file:
        os.write(file.number, b"kept")
        os.closerange(file.number, file.number + 1)
        kept.append(os.pread(file.fileno(), 9, 0))

for held_at in itertools.count():
    lines, kept = itertools.count(), []
    is_held, may_go_on = threading.Event(), threading.Event()
    threads = threading.Thread(target=guard, args=(held_at,)), threading.Thread(target=program)
    threads[0].start()
    is_held.wait()
    threads[1].start()
    threads[1].join(0.05)  # The program may be waiting for the guard.
    may_go_on.set()
    for thread in threads:
        thread.join()
    assert kept == [b"kept"] and os.closerange is posix.closerange, held_at
    if next(lines) <= held_at:
        break
"""


def test_a_file_is_protected_while_another_thread_opens_the_first_or_closes_the_last():
    assert execute(sys.executable, script(ONLY_FILE)).stderr == ""
