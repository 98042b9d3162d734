"""Words a comparison of two runs."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.changes import Change, Difference, LineChange, MachineChange, SpeedChange, TimeChange
from ...model.units import duration, number, size
from .phrases import (
    capitalised,
    how_much_faster,
    moment,
    place_name,
    problem,
    signed,
    times_as_slow,
)

#: A smaller effect of the machine is not worth a sentence.
_NOTABLE_SHARE = 0.03
#: Figures that differ by more than this are seen to differ, and the text must say why.
_VISIBLE_SHARE = 0.01
_HARDWARE = ("CPU", "GPU", "cores")


def summary(change: Change) -> str:
    """Give the reason for the outcome, and then the speed. It follows the outcome's name."""
    first, *others = filter(None, [_reason(change), _speed(change), *_caveats(change)])
    return " ".join([first, *map(capitalised, others)])


def _reason(change: Change) -> str:
    before, after = change.before, change.after
    if change.unreached_onset_s is not None:
        return (
            f"the first run's problem began at {moment(change.unreached_onset_s)}, and the second "
            "run ended before it had come as far. Run it for longer."
        )
    if change.outcome == "cannot tell":
        return f"the second run is too short to judge. {after.summary}"
    if change.outcome == "fixed":
        worst = (before.own_findings or before.findings)[0]
        return f"the first run's problem is gone. It was {worst.culprit}."
    if change.outcome == "larger":
        return memory(change)[:1].lower() + memory(change)[1:]
    if change.outcome in ("worse", "not fixed", "not healthy"):
        worst = after.own_findings[0]
        cause = "cause unknown" if worst.cause == "unexplained" else worst.culprit
        return f"in the second run, {problem(worst)}: {cause}."
    return ""


def _speed(change: Change) -> str:
    speed, old, new = change.speed, change.before.pace, change.after.pace
    if speed is None:
        if old and new:
            return (
                f"speed is not compared, since the first run is counted by {old.counted}, and the "
                f"second by {new.counted}."
            )
        short = "second" if old else "first"
        return f"speed is not compared, since the {short} run has too few steps to time."
    text = f"a step took {duration(speed.before_seconds)} before and "
    text += f"{duration(speed.after_seconds)} after"
    measured = speed.before_seconds / speed.after_seconds
    is_evened = _faster_or_slower(measured) != _faster_or_slower(speed.speed_up)
    text += ". Allowing for the machine, that is " if is_evened else ", which is "
    return text + _factor(speed, change.tolerance)


def _factor(speed: SpeedChange, tolerance: float) -> str:
    near, far = map(
        _faster_or_slower, sorted((speed.least, speed.most), reverse=speed.speed_up < 1)
    )
    text = f"{_faster_or_slower(speed.speed_up)} (between {near} and {far})"
    if speed.exceeds(tolerance):
        return f"{text}."
    allowed = f"the tolerance of {100 * tolerance:g}%"
    if max(speed.factors) <= 1 + tolerance:
        return f"{text}, within {allowed}."
    return f"{text}. The runs are too noisy to rule out a change beyond {allowed}."


def _faster_or_slower(speed_up: float) -> str:
    text = how_much_faster(speed_up) if speed_up >= 1 else times_as_slow(1 / speed_up)
    return "the same" if text.startswith("0%") else text


def _caveats(change: Change) -> Iterator[str]:
    if change.speed and change.speed.machine and change.speed.machine.is_the_difference:
        yield "the difference in speed comes from the machine."
    if (ending := change.after.ending) and ending.kind in ("failed", "killed", "interrupted"):
        yield f"the second run did not finish. {ending.summary}"
    if change.may_be_hidden:
        yield "the second run is much shorter, so the fault may not have shown yet."
    if change.outcome in ("slower", "larger", "faster") and (own := change.after.own_findings):
        yield f"the second run has a problem as well: {own[0].culprit}."
    if held_back := [each.culprit for each in change.after.findings if each.is_of_machine]:
        yield f"the second run's machine had a problem, which is not counted: {held_back[0]}."


def machine(change: Change) -> list[str]:
    """Say what the machine did to the speed, where it did anything."""
    if change.speed is None:
        return []
    hardware = [d.name for d in change.differences if d.kind == "machine" and d.name in _HARDWARE]
    found = list(_machine_effects(change.speed.machine))
    if hardware:
        found.append(f"The runs differ in {' and '.join(hardware)}, which may change the speed.")
    step, speed = change.breakdown.step, change.speed
    pairs = ((step.before, speed.before_seconds), (step.after, speed.after_seconds)) if step else ()
    if step and any(abs(evened / measured - 1) > _VISIBLE_SHARE for evened, measured in pairs):
        found.append(
            f"Without the machine's effect, a step goes {from_to(step)}. Phases and lines are "
            "timed in the same way."
        )
    return found


def _machine_effects(effects: MachineChange | None) -> Iterator[str]:
    if effects is None or effects.slowness is None:
        yield "The machine's own speed is not known for both runs, so the margin is wider."
    elif (factor := max(effects.slowness, 1 / effects.slowness)) > 1 + _NOTABLE_SHARE:
        way = "slower" if effects.slowness > 1 else "faster"
        yield f"The machine itself was {factor - 1:.0%} {way} during the second run."
    if effects and max(effects.before_wait_share, effects.after_wait_share) > _NOTABLE_SHARE:
        yield (
            f"The first run waited for a CPU {effects.before_wait_share:.0%} of the time, and the "
            f"second {effects.after_wait_share:.0%}."
        )


def memory(change: Change) -> str:
    was, now, ratio = change.before.peak_bytes, change.after.peak_bytes, change.peak_memory_ratio
    if not (was and now and ratio):
        return ""
    if not round(100 * (ratio - 1)):
        return f"Peak memory stayed at about {size(now)}."
    return f"Peak memory went from {size(was)} to {size(now)} ({round(100 * (ratio - 1)):+}%)."


def steps_per_second(change: Change) -> dict[str, str]:
    """The speeds that were compared, as measured."""
    if not (speed := change.speed):
        return {}
    return {"before": number(1 / speed.before_seconds), "after": number(1 / speed.after_seconds)}


def phases(change: Change) -> dict[str, TimeChange]:
    """The phases, or nothing if they would only say that all the change is in "other"."""
    found = {str(name): time for name, time in change.breakdown.phases.items()}
    named = [name for name, time in found.items() if name != "logging" or time.is_sure]
    return found if set(named) - {"other"} else {}


def added(time: TimeChange) -> str:
    return signed(time.added)


def from_to(time: TimeChange) -> str:
    return f"from {duration(time.before)} to {duration(time.after)}"


def why_no_line(change: Change) -> str:
    """Say why a change in speed is put down to no line."""
    if change.outcome not in ("slower", "faster"):
        return ""
    if change.lines:
        return "No single line changed by more than the noise. Longer runs give finer figures."
    return "Not recorded. Two runs under `sacred-guard run` give the lines that changed."


def line_title(line: LineChange) -> str:
    return place_name(line.location) + (f" in each {line.role}" if line.role else "")


def values(difference: Difference) -> tuple[str, str]:
    """The value before and the value after, in words where there is none."""
    empty = {"argument": "given", "code": "none", "machine": "none"}.get(difference.kind, '""')
    absent = {"argument": "not given", "package": "not imported"}.get(difference.kind, "not set")

    def text(value: object) -> str:
        if difference.name == "git commit":
            return str(value)[:12]
        if difference.name == "cores" and isinstance(value, float):
            return number(value)
        return absent if value is None else str(value) or empty

    return text(difference.before), text(difference.after)
