"""Findings about updates that now and then take far longer, in the program's own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..model import Finding, Note, Sample, merge
from ..units import duration
from .accounting import account, top_site
from .thresholds import LIMITS

_WORK_KINDS = ("evaluation", "learner", "environment", "communication")


def stall_findings(samples: Sequence[Sample]) -> Iterator[Finding | Note]:
    whole = merge(samples)
    stalled = [sample for sample in samples if sample.stalls]
    usual = (whole.seconds - whole.stall_seconds) / max(1, whole.updates - whole.stalls)
    lost = whole.stall_seconds - whole.stalls * usual
    # Past this share the long gaps are the updates, and the short ones a burst of log calls.
    if len(stalled) < 3 or not 0.05 < lost / whole.seconds < 0.85:
        return
    parts = account(merge(stalled))
    measured = parts.logging + parts.collection + parts.cpu_wait
    found = top_site({s: t for s, t in whole.stall_sites.items() if s.kind != "logging"})
    if measured > lost / 2 or (found is None and whole.cpu is not None):
        return
    share = lost / whole.seconds
    summary = (
        f"{whole.stalls} updates took about {duration(whole.stall_seconds / whole.stalls)} "
        f"instead of {duration(usual)}, which is {share:.0%} of the run"
    )
    calm = [sample for sample in samples if not sample.stalls]
    blocked_share = merge(calm).blocked / merge(calm).seconds if calm else 0
    waiting = whole.blocked - blocked_share * (whole.seconds - lost) > lost / 2
    is_work = (
        found is None
        or found[0].kind in _WORK_KINDS
        or not (waiting or found[0].kind in ("io", "data"))
    )
    if found and not is_work and share >= LIMITS.stall_share:
        yield Finding(
            "stalls",
            "other",
            str(found[0]),
            f"{summary}.",
            "Do that less often, or on a background thread.",
            {
                "stalls": whole.stalls,
                "share": round(share, 2),
                "kind": found[0].kind,
                "waiting": waiting,
            },
            share,
        )
    else:
        where = f", in {found[0]}" if found else ""
        yield Note("phase_change", f"{summary}{where}. That fits regular work, such as evaluation.")
