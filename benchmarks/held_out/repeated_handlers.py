"""A helper adds a handler whenever it is asked for the logger, so each line is written often."""

import logging

from common import FIXED, on_gpu, steps

import sacred_guard


def get_logger():
    logger = logging.getLogger("agent")
    logger.setLevel(logging.INFO)
    if not (FIXED and logger.handlers):
        handler = logging.StreamHandler(LOG)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
    return logger


with open("agent.log", "w") as LOG:
    for episode in sacred_guard.track(steps()):
        on_gpu()
        logger = get_logger()
        for agent in range(4):
            logger.info("episode %d, agent %d", episode, agent)
