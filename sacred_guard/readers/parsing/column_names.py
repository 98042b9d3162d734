"""Tells columns of steps and of times by their names."""

from __future__ import annotations

import functools
import re


def _among(words: str) -> frozenset[str]:
    return frozenset(words.split())


_STEP = _among(
    "step steps timestep timesteps iter iters itr iteration iterations epoch epochs "
    "update updates batch batches episode episodes frames tokens"
)
_TIME = _among("time t walltime wallclock clock elapsed runtime duration dt took wall")
DATE = _among("timestamp datetime date ts unix utc created")
SINCE_THE_START = _among("elapsed runtime total relative cumulative since wall")
OF_ONE_ROW = _STEP | _among("duration per took taken")
OF_ONE_STEP = _among("step iter iteration batch update")
SECONDS_IN = {
    **dict.fromkeys(_among("ms millis milliseconds"), 1e-3),
    **dict.fromkeys(_among("s sec secs seconds"), 1.0),
    **dict.fromkeys(_among("min mins minutes"), 60.0),
    **dict.fromkeys(_among("h hr hrs hours"), 3_600.0),
}
#: Any word but these makes a name that of a measurement, such as "step_loss" or "data_time".
_NEUTRAL = _among(
    "global total current num number no nr n count index idx id train training trainer env "
    "optimizer gradient seen in this start log logged at iso local real stamp "
    "execution running cost used spent for"
)
_IN_A_TIME = _TIME | DATE | SINCE_THE_START | OF_ONE_ROW | _NEUTRAL | SECONDS_IN.keys()
#: With the figure that such a word qualifies. A "value loss" is one of training.
EVALUATION = re.compile(
    r"(?<![a-z])(?:val|valid(?:at[a-z]+)?|eval[a-z]*|test(?:ing)?|inference)(?![a-z])"
    r"[ _/.:-]*(?:loss)?"
)
_RATE = re.compile(r"(per.?|/)(s|sec|second|min|minute|h|hour)\b|\b(s|sec|ms)/")


@functools.lru_cache(maxsize=4_096)
def words_of(name: str) -> frozenset[str]:
    """Split the last part of a name such as "time/total_timesteps". A rate has no words."""
    last = "" if _RATE.search(name.lower()) else name.lower().rpartition("/")[2]
    return frozenset(re.findall(r"[a-z]+|\d+", last.replace("t_env", "step")))


def names_a_step(name: str) -> bool:
    words = words_of(name)
    return bool(words & _STEP) and words <= _STEP | _NEUTRAL


def names_a_time(name: str) -> bool:
    words = words_of(name)
    units = SECONDS_IN.keys() - {"min", "h"}  # Alone, these are a minimum and a height.
    return bool(words & (_TIME | DATE | units)) and words <= _IN_A_TIME


def names_the_time_left(name: str) -> bool:
    words, telling = words_of(name), {"eta", "remaining", "left"}
    return bool(words & telling) and words - telling <= _IN_A_TIME


def names_a_data_time(name: str) -> bool:
    words = words_of(name)
    return "data" in words and words - {"data"} <= _IN_A_TIME
