"""A real guarded program for each verdict that names a cause.

The planted line sleeps, and ends up with nearly all of the time. So neither the machine's speed
nor its other processes can rival it.
"""

from support import guard_run, script

import sacred_guard


def first_finding(body):
    guard_run("--quiet", "--out", "out", script(body))
    (run,) = sacred_guard.check("out").runs
    assert run.findings, run.summary
    return run.verdict, run.findings[0]


def test_a_log_handler_that_becomes_slow_is_logging():
    verdict, finding = first_finding("""
        import logging, time, sacred_guard
        from types import SimpleNamespace
        from functools import partial
        disk = SimpleNamespace(write=len)
        logging.basicConfig(stream=disk, level=logging.INFO)
        for step in range(40):
            disk.flush = partial(time.sleep, 0.007 * step)
            time.sleep(0.01)
            logging.info("step %d", step)
            sacred_guard.update()
    """)
    assert verdict == "logging" and finding.culprit.startswith("logging.info")
    assert finding.location.source == 'logging.info("step %d", step)'


def test_a_method_named_record_that_becomes_slow_in_a_thread_pool_is_other():
    verdict, finding = first_finding("""
        import time, sacred_guard
        from concurrent.futures import ThreadPoolExecutor
        class Agent:
            def record(self, step):
                time.sleep(0.02 + 0.007 * step)
        with ThreadPoolExecutor(1) as pool:
            for step in range(40):
                pool.submit(Agent().record, step).result()
                sacred_guard.update()
    """)
    assert (verdict, finding.culprit) == ("other", "record (train.py:6), on another thread")
    assert finding.location.source == "time.sleep(0.02 + 0.007 * step)"
