"""Words how a run ended, and the growth that ended it."""

from __future__ import annotations

import dataclasses
from typing import Any

from ...model import Finding, Identity, Location
from ...model.conclusions.ending import Burst, FatalGrowth, JudgedEnding
from ...model.conclusions.job import Diagnosis
from ...model.results import Ending
from ...model.units import amount, duration, size
from .phrases import MAX_CULPRIT_CHARS, SIGNALS, place_name, process_name

#: It ranks above every loss of time, which is a share of it.
_FATAL_SEVERITY = 1.0


def ending(diagnosis: Diagnosis) -> Ending | None:
    if (judged := diagnosis.ending) is None:
        return None
    if diagnosis.standstill and not judged.is_place_exact:
        # That place is from the last step. The finding says where the run has stood since.
        judged = dataclasses.replace(judged, place=None)
    state, place = judged.state, _location(judged)
    peak = diagnosis.peak_bytes
    so_far = " so far" * (judged.kind == "running")
    sentences = [_what_happened(judged, len(diagnosis.trainers) > 1)]
    sentences += [f"Peak memory{so_far}: {size(peak)}."] if peak else []
    code = judged.death.code if judged.death else state.code if state else None
    error = state.error if state else ""
    return Ending(judged.kind, " ".join(sentences), judged.step, place, error, code)


def findings(diagnosis: Diagnosis) -> list[Finding]:
    judged = diagnosis.ending
    return [_finding(judged, judged.fault)] if judged and judged.fault else []


def _location(judged: JudgedEnding) -> Location | None:
    return judged.timeline.location(judged.place) if judged.place else None


def _what_happened(judged: JudgedEnding, has_several: bool) -> str:
    who = process_name(judged.timeline).capitalize()
    if not has_several or judged.timeline.rank is None or judged.kind in ("running", "finished"):
        who = "The run"
    verb, reason = _verb_and_reason(judged)
    step = "" if judged.step is None else f" step {judged.step:,.0f}"
    place = f" in {place_name(judged.place)}" if judged.place else ""
    if judged.kind == "running" and judged.timeline.observed:
        return f"{who} was still going when it was watched."
    if judged.kind == "running":
        return f"{who} {verb}{step and f', and has reached{step}'}."
    if judged.state:
        where = f"{step and f' after{step}'}{f',{place}' if place else ''}"
        return f"{who} {verb}{where}{reason and f': {reason}'}".rstrip(".") + "."
    # The step is noted only now and then, so the run may have come further.
    seen = [f"reached at least{step}"] * bool(step) + [f"was last seen{place}"] * bool(place)
    last = f" It {', and '.join(seen)}." if seen else ""
    return f"{who} {verb}{reason and f': {reason}'}.{last}"


def _verb_and_reason(judged: JudgedEnding) -> tuple[str, str]:
    state, death = judged.state, judged.death
    verb = {
        "running": "is still going",
        "finished": "finished",
        "failed": "failed",
        "out_of_memory": "ran out of memory",
        "interrupted": "was interrupted",
        "killed": "was killed",
    }[judged.kind]
    code = death.code if death else state.code if state else None
    if death and judged.kind == "out_of_memory":
        return verb, "the kernel killed it"
    if code and code in SIGNALS:
        return f"{'crashed with' if judged.kind == 'failed' else f'{verb} by'} {SIGNALS[code]}", ""
    if state and state.error:
        return verb, state.error
    if code:
        return verb, f"exit code {code}"
    if state and state.awaits_code and code is None:
        return "ended", "it raised SystemExit, and its exit code was not recorded"
    if judged.kind == "killed" and (state or (death and death.is_presumed)):
        return "seems to have been killed", "it stopped writing long ago, and recorded no ending"
    return verb, "its process is gone, with no error on record" * (judged.kind == "killed")


def _finding(judged: JudgedEnding, fault: FatalGrowth) -> Finding:
    burst, timeline = fault.burst, judged.timeline
    holder = burst.holder if burst else None
    memory = "CUDA memory" if fault.pool == "cuda" else "memory"
    place = (holder and holder.added_at) or judged.place
    if burst:
        subject = f"{holder.name} ({holder.type})" if holder else memory
        culprit = f"{subject}, +{size(burst.gained_bytes)} in the last {_seconds(burst)}"
    else:
        culprit = f"{memory} ran out"
    if place and not holder:
        culprit += f", in {place_name(place)}"
    if timeline.rank is not None:
        culprit += f", in rank {timeline.rank}"
    return Finding(
        "growth",
        fault.cause,
        culprit[:MAX_CULPRIT_CHARS],
        _summary(judged, burst, memory),
        _advice(judged, fault),
        _evidence(judged, fault),
        _FATAL_SEVERITY,
        timeline.location(place) if place else None,
        identity=Identity(
            fault.pool, "holder" if holder else "unseen", holder.name if holder else ""
        ),
    )


def _seconds(burst: Burst) -> str:
    return duration(burst.last.at - burst.before.at)


def _summary(judged: JudgedEnding, burst: Burst | None, memory: str) -> str:
    if burst is None:
        if not judged.timeline.snapshots:
            return f"The run ran out of {memory}. This input does not show what held it."
        return f"The run ran out of {memory}. No growth was seen before that."
    end = "was killed" if judged.kind == "killed" else f"ran out of {memory}"
    text = f"The run grew by {size(burst.gained_bytes)} in {_seconds(burst)}, and then {end}."
    if holder := burst.holder:
        owner = "A logger" if holder.logger else "Your code"
        held = amount(holder.length, holder.unit)
        text += f" {owner} held it through {holder.chain or holder.name}, which had {held}."
    else:
        text += " That was too quick to find what held it."
    if judged.kind == "killed":
        text += " Memory is the likely reason for the kill, though no record says so."
    return text


def _advice(judged: JudgedEnding, fault: FatalGrowth) -> str:
    holder = fault.burst.holder if fault.burst else None
    if holder and "graph" in holder.traits:
        return f"The items of `{holder.name}` keep autograd graphs: store `.detach()` of each."
    if holder:
        return (
            f"Do not gather everything in `{holder.name}`: reduce each item as it comes, or write "
            "it to disk. If all of it is needed at once, give the job more memory."
        )
    if not judged.timeline.process:
        return "Run it again under `sacred-guard run`, which records what holds the memory."
    if judged.place and (fault.burst or judged.is_place_exact):
        return "Have that line allocate less, as with a smaller batch, or give the job more memory."
    return "Give the job more memory, or see whether another process that shares its limit grew."


def _evidence(judged: JudgedEnding, fault: FatalGrowth) -> dict[str, Any]:
    timeline, burst = judged.timeline, fault.burst
    onset = burst.before.at if burst else timeline.windows[-1].end if timeline.windows else 0
    evidence: dict[str, Any] = {"onset_s": round(max(0.0, onset - timeline.origin), 1)}
    evidence["kind"] = "burst" if burst else "out_of_memory"
    if burst:
        evidence["bytes_gained"] = round(burst.gained_bytes)
        evidence["bytes_per_second"] = round(burst.gained_bytes / (burst.last.at - onset))
    holder = burst.holder if burst else None
    evidence["held_by"] = "unknown" if holder is None else "logger" if holder.logger else "user"
    return evidence | ({"chain": holder.chain} if holder else {})
