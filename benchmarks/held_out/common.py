"""What the held-out programs share. Each sleeps where a real job would wait for its GPU."""

import argparse
import itertools
import random
import time

_parser = argparse.ArgumentParser()
_parser.add_argument("--seconds", type=float, default=20)
_parser.add_argument("--fixed", action="store_true")
_options = _parser.parse_args()
SECONDS, FIXED = _options.seconds, _options.fixed


def steps():
    end = time.monotonic() + SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count())


def on_gpu(seconds=0.02):
    time.sleep(seconds * random.lognormvariate(0, 0.1))
