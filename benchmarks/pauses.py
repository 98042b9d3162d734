"""The longest that the guard holds up training, with a million live objects and a leak."""

import gc
import itertools
import time

from harness import GUARDED, PYTHON, measure, run_sacred


class Node:
    def __init__(self, number):
        self.number = number


HEAPS = {
    "one list of lists": lambda: [[number] for number in range(1_000_000)],
    "one dict of instances": lambda: {str(n): Node(n) for n in range(1_000_000)},
    "a tree of dicts": lambda: {
        f"a{a}": {f"b{b}": {f"c{c}": [c] for c in range(100)} for b in range(100)}
        for a in range(100)
    },
}


def longest_gap_ms(shape):
    def body(run):
        heap, leak = HEAPS[shape](), []
        gc.collect()  # So that the interpreter's own first collection is not counted.
        longest, last = 0.0, time.perf_counter()
        end = last + 20
        for turn in itertools.count():
            if turn % 20_000 == 0:
                leak.append(bytearray(b"x" * 20_000))
                run.log_scalar("objects", len(heap), turn)
            now = time.perf_counter()
            longest, last = max(longest, now - last), now
            if now > end:
                break
        return 1000 * longest

    return run_sacred(body)


if __name__ == "__main__":
    for shape in HEAPS:
        stock, guarded = (measure(longest_gap_ms, shape, under=each) for each in (PYTHON, GUARDED))
        print(f"{shape}: stock {stock:.0f} ms, guarded {guarded:.0f} ms")
