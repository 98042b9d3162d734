"""The tree under a pid, made of real processes."""

import os
import subprocess
import sys

from support import script

from sacred_guard.system.tree import ProcessTree, name_of

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def test_descendants_are_found_however_they_began_and_strangers_are_not(spawn):
    program = script("""
        import multiprocessing, subprocess, sys, threading
        def wait(pipe):
            pipe.recv()
        if __name__ == "__main__":
            ours, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("forkserver")
            grandchild = context.Process(target=wait, args=[theirs])
            grandchild.start()
            def start():
                print(grandchild.pid, subprocess.Popen(["cat"]).pid, flush=True)
            threading.Thread(target=start).start()
            sys.stdin.read()
    """)
    job = spawn([sys.executable, program], **PIPES)
    tree, stranger = ProcessTree(job.pid), spawn(["cat"], **PIPES)
    grandchild, cat = map(int, job.stdout.readline().split())
    members = {process.pid: process for process in tree.processes()}
    assert members[members[grandchild].ppid()].ppid() == job.pid
    assert name_of(members[cat]) == "cat" and name_of(members[job.pid]).endswith(" train.py")
    assert not {stranger.pid, os.getpid()} & members.keys()


def test_an_orphan_stays_in_the_tree(spawn):
    job = spawn(["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], **PIPES)
    orphan, tree = int(job.stdout.readline()), ProcessTree(job.pid)
    tree.processes()
    job.kill()
    job.wait()
    assert [process.pid for process in tree.processes()] == [orphan]


def test_the_jobs_cpu_time_includes_a_worker_that_has_ended(spawn):
    program = script("""
        import os, time
        if not os.fork():
            while time.process_time() < 0.3:
                pass
            os._exit(0)
        os.wait()
        input("ended\\n")
    """)
    job = spawn([sys.executable, program], **PIPES)
    job.stdout.readline()
    assert ProcessTree(job.pid).cpu_seconds() > 0.25
