"""Early stopping reads the whole file of scores again to find the best one."""

import random

from common import FIXED, on_gpu, steps
from tqdm import tqdm


def best_so_far(path):
    with open(path) as file:
        return max(sum(map(float, line.split())) for line in file)


best = 0
with open("scores.txt", "w", buffering=1) as scores:
    for _ in tqdm(steps()):
        on_gpu()
        by_class = [random.random() for _ in range(80)]
        print(*by_class, file=scores)
        best = max(best, sum(by_class)) if FIXED else best_so_far("scores.txt")
