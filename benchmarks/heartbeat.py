"""CPU beside the training thread while Sacred beats once a second, by the size of its history."""

import time

from harness import GUARDED, PYTHON, log_points, measure, run_sacred


def beating(history):
    def body(run):
        log_points(run.log_scalar, history)
        time.sleep(8)  # The history is saved.
        began, beside = time.monotonic(), time.process_time() - time.thread_time()
        for step in range(history, history + 150):
            log_points(run.log_scalar, 10, step)
            time.sleep(0.1)
        return (time.process_time() - time.thread_time() - beside) / (time.monotonic() - began)

    return run_sacred(body, beat=1)


if __name__ == "__main__":
    for history in 10_000, 1_000_000:
        stock, guarded = (measure(beating, history, under=under) for under in (PYTHON, GUARDED))
        print(f"{history:,} points: stock {stock:.1%}, guarded {guarded:.1%}")
