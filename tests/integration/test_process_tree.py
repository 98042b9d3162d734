"""The tree under a pid, made of real processes."""

import os
import subprocess
import sys

from support import script, wait_until

from sacred_guard.monitor.tree import ProcessTree

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
MEGABYTE = 1 << 20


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
    members = {member.pid: member for member in tree.look()}
    assert members[members[grandchild].parent].parent == job.pid
    assert (members[cat].name, members[cat].threads, members[cat].descriptors) == ("cat", 1, 3)
    assert members[job.pid].name.endswith(" train.py")
    assert not {stranger.pid, os.getpid()} & members.keys()


def test_an_orphan_stays_in_the_tree(spawn):
    job = spawn(["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], **PIPES)
    orphan, tree = int(job.stdout.readline()), ProcessTree(job.pid)
    tree.look()
    job.kill()
    wait_until(lambda: [member.pid for member in tree.look()] == [orphan])


def test_shared_pages_count_once_until_they_are_copied(spawn):
    program = script(f"""
        import os
        data = bytearray(b"x") * {64 * MEGABYTE}
        if os.fork():
            os.wait()
        else:
            input("forked\\n")
            data[::4096] = bytes(len(data) // 4096)
            input("written\\n")
    """)
    job = spawn([sys.executable, program], bufsize=0, **PIPES)
    tree = ProcessTree(job.pid)

    def megabytes():
        job.stdout.readline()
        parent, child = tree.look(pages=True)
        whole = parent.proportional_bytes + child.proportional_bytes
        return [size // (64 * MEGABYTE) for size in (whole, child.private_bytes, child.rss_bytes)]

    assert megabytes() == [1, 0, 1]
    job.stdin.write(b"\n")
    assert megabytes() == [2, 1, 1]
