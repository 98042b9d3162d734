"""Words a standstill: for how long no update has come, where the job stands, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...model import Finding, Location, Note, Timeline
from ...model.conclusions.standstill import Standstill, Wait
from ...model.recorded.silence import HelperDeath, Silence, ThreadState
from ...model.units import duration
from .phrases import MAX_CULPRIT_CHARS, SIGNALS, capitalised, process_name

_MAX_RANKS_NAMED = 6
_VERBS = {"looping": "keeps looping in", "holds_gil": "holds the GIL in"}


def finding(standstill: Standstill, step_seconds: float = 0) -> Finding:
    """Word the finding. A report passes the time of a step that it shows, so that the two agree."""
    wait = standstill.stuck[0]
    silence, site = wait.silence, wait.end.site
    usual = f"one usually takes {duration(silence.usual_s)}" if silence.usual_s else ""
    usual = f"a step usually takes {duration(step_seconds)}" if step_seconds else usual
    opening = f"No update for {duration(round(silence.seconds, 1))}"
    opening += f", though {usual}." if usual else ", this early in the run."
    return Finding(
        "standstill",
        standstill.cause,
        _culprit(standstill)[:MAX_CULPRIT_CHARS],
        f"{opening} {_story(standstill)}",
        _advice(standstill),
        _evidence(wait),
        severity=1,
        location=site and Location(site.file, site.line, site.function, wait.end.source),
        identity=standstill.identity,
    )


def notes(silence: Silence | None) -> Iterator[Note]:
    """Tell of a silence in the training loop that is no standstill, or none as yet."""
    if silence and silence.in_loop:
        trainer = silence.trainer
        where = f" The training thread was in {trainer.site}." if trainer.site else ""
        why = "A debugger holds it." if trainer.motion == "debugged" else "That may be no hang."
        yield Note("silence", f"The last {duration(silence.seconds)} had no update.{where} {why}")


def doubt(silence: Silence | None, extent: str) -> str:
    """Give the summary of a run that was well until a silence that may be a standstill."""
    since = f"for {duration(silence.seconds)}" if silence else "for a long time"
    return (
        f"Nothing was wrong in {extent}, but then no step was recorded {since}. It is not known "
        "whether the job hangs, is in a long call, or logs elsewhere."
    )


def _culprit(standstill: Standstill) -> str:
    wait = standstill.stuck[0]
    if standstill.absent:
        return _absence(standstill.absent)
    who = [_ranks(standstill.stuck)] if wait.timeline.rank is not None else []
    if wait.death:
        return ": ".join([*who, _death(wait.death)])
    who += [_name(wait.end)] if len(wait.chain) > 1 else []
    where = str(wait.end.site or "a native call that holds the GIL")
    return f"{', '.join(who)}: {where}" if who else where


def _story(standstill: Standstill) -> str:
    wait = standstill.stuck[0]
    if standstill.absent:
        waiting = _standing(standstill.stuck, "waits in", "wait in")
        return _sentence(f"{_absence(standstill.absent)}, while {waiting}")
    if standstill.waiting:
        story = f"{_standing(standstill.stuck, 'is in', 'are in')}, while "
        story = _sentence(story + _standing(standstill.waiting, "waits in", "wait in"))
        if len(wait.chain) == 1 and not wait.death:
            return story
        return f"{story} {_chain(wait, _ranks([wait]))}"
    if len(standstill.stuck) > 1:
        return _sentence(_standing(standstill.stuck, "waits in", "wait in"))
    name = process_name(wait.timeline)
    return _chain(wait, "the training thread" if name == "main process" else name)


def _chain(wait: Wait, first: str) -> str:
    *waiters, end = wait.chain
    if end.site is None:
        return "A native call holds the GIL, so no Python code runs, and its line cannot be read."
    story = first
    for waiter, awaited in zip(waiters, wait.chain[1:]):
        story += f" waits in {_line(waiter)} for {_name(awaited)}, which"
    story += f" {_VERBS.get(end.motion, 'waits in' if wait.death else 'is stuck in')} {_line(end)}"
    return _sentence(f"{story}, but {_death(wait.death)}" if wait.death else story)


def _standing(waits: Sequence[Wait], singular: str, plural: str) -> str:
    """Say where ranks stand: "ranks 0 and 1 wait in `all_reduce(x)` at train (train.py:9)"."""
    by_line: dict[str, list[Wait]] = {}
    for wait in waits:
        by_line.setdefault(_line(wait.silence.trainer), []).append(wait)
    return " and ".join(
        f"{_ranks(alike)} {plural if alike[1:] else singular} {line}"
        for line, alike in by_line.items()
    )


def _line(thread: ThreadState) -> str:
    site = thread.site
    if site is None:
        return "a library"
    return f"`{thread.source}` ({site.file}:{site.line})" if thread.source else str(site)


def _name(thread: ThreadState) -> str:
    if thread.worker and thread.name in ("", "MainThread"):
        return thread.worker
    return _thread(thread.name) + (f" of {thread.worker}" if thread.worker else "")


def _thread(name: str) -> str:
    return name if name.startswith("Thread") else f"thread {name}"


def _ranks(waits: Sequence[Wait]) -> str:
    return _ranks_of([wait.timeline for wait in waits])


def _ranks_of(timelines: Sequence[Timeline]) -> str:
    *others, last = map(str, sorted(each.rank or 0 for each in timelines))
    if len(others) >= _MAX_RANKS_NAMED:
        others, last = others[:_MAX_RANKS_NAMED], f"{len(timelines) - _MAX_RANKS_NAMED} more"
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"


def _absence(ranks: Sequence[Timeline]) -> str:
    fate = "ended" if all(each.finished for each in ranks) else "died or been stopped"
    fate = "died" if all(each.death and not each.finished for each in ranks) else fate
    return f"{_ranks_of(ranks)} {'have' if ranks[1:] else 'has'} {fate}"


def _death(death: HelperDeath) -> str:
    if not death.is_worker:
        where = f" in {death.site}" if death.site else ""
        return f"{_thread(death.name)} died of {death.error}{where}"
    code = death.exit_code
    if code is None:
        return f"a worker ({death.name}) has ended"
    if code < 0:
        return f"a worker ({death.name}) was killed by {SIGNALS.get(code, f'signal {-code}')}"
    return f"a worker ({death.name}) died with exit code {code}"


def _sentence(text: str) -> str:
    return f"{capitalised(text)}."


def _advice(standstill: Standstill) -> str:
    wait = standstill.stuck[0]
    end, death = wait.end, wait.death
    if standstill.absent or (standstill.waiting and not wait.silence.in_loop):
        return (
            "Every rank must make the same collective calls. Read that rank's own output, and "
            "give all ranks the same number of batches."
        )
    if death and death.is_worker:
        hint = " SIGKILL often means that memory ran out." * (death.exit_code == -9)
        return (
            f"Find why the worker ended.{hint} ProcessPoolExecutor, or a timeout on that wait, "
            "turns a dead worker into an error."
        )
    if death:
        return "Fix that error, and have the thread pass its errors to the code that waits for it."
    if end.site is None:
        return "Run `py-spy dump --native --pid PID` with sudo, to see which call it is."
    if standstill.cause == "logging":
        return "Check that the pipe, disk or server that the log goes to still accepts data."
    if end.motion == "holds_gil":
        return "Check that call's input. To give it a time limit, run it in a process of its own."
    if end.motion == "looping":
        return "Find why that loop never ends, and give it a limit on tries or on time."
    if end.awaits == "rank":
        return "Check that all ranks make the same collective calls, and can reach each other."
    if end.worker and end.awaits == "thread" and not end.partners:
        return (
            "No thread of that worker can end its wait. If it waits on a lock that was held when "
            "it was forked, start workers with the `spawn` method."
        )
    return "Find what should end that wait, and add a timeout, so that a hang becomes an error."


def _evidence(wait: Wait) -> dict[str, Any]:
    silence, site = wait.silence, wait.end.site
    evidence: dict[str, Any] = {
        "onset_s": round(max(0.0, silence.at - silence.seconds - wait.timeline.origin), 1),
        "lost_s": round(silence.seconds, 1),
        "motion": wait.end.motion,
        "waits": [
            {
                "thread": each.name,
                "worker": each.worker,
                "line": str(each.site or ""),
                "source": each.source,
            }
            for each in wait.chain
        ],
    }
    if silence.usual_s:
        evidence["update_ms"] = round(1000 * silence.usual_s, 3)
    if site:
        evidence |= {"function": site.function, "line": site.line, "kind": site.kind}
    if (name := process_name(wait.timeline)) != "main process":
        evidence["process"] = name
    return evidence
