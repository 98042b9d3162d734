"""Every line between "fine" and "worth acting on". docs/verdicts.md gives the reasons."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    least_updates: int = 20
    least_seconds: float = 3.0
    least_samples: int = 8
    warm_up_share: float = 0.08
    blocks: int = 12

    #: Late over early time a step: when one place accounts for the rise, and when none stands out.
    slowdown: float = 1.15
    diffuse_slowdown: float = 1.3
    large_slowdown: float = 1.5  # The same, where the machine's own slowing may be the cause.
    machine_spell_seconds: float = 8  # A stretch this short may be a single spell of that slowing.
    steadiness: float = 0.55  # Kendall's tau over the blocks.
    #: The same two, where a place's rising share of the samples shows a slowdown by itself.
    confirmed_slowdown: float = 1.1
    confirmed_steadiness: float = 0.35
    phase_step: float = 1.25
    explained: float = 0.5
    #: The same for a function whose share of the samples rose, and for one whose did not.
    explained_if_share_rose: float = 0.4
    explained_if_share_level: float = 0.65

    #: Shares of the run's time.
    logging_share: float = 0.15
    collection_share: float = 0.15
    contention_share: float = 0.15
    own_contention_share: float = 0.3
    #: A shared host steals time in spells, so a short stretch needs more to be worth acting on.
    steal_spell_share: float = 0.4
    steal_spell_seconds: float = 120
    gpu_rival_share: float = 0.2
    stall_share: float = 0.15
    straggler_share: float = 0.25

    leak_bytes: float = 2e6
    leak_bytes_a_second: float = 100e3
    leak_bytes_an_update: float = 1e3
    large_leak_bytes: float = 100e6  # Counts at any rate.
    unowned_leak_bytes: float = 12e6
    leaked_resources: int = 10


LIMITS = Thresholds()
