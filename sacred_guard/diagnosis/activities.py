"""Divides a step's time by activity, which reports call the phases of a step."""

from __future__ import annotations

from collections.abc import Mapping

from ..model.conclusions.time import LOGGING, Part, Stretch, lines_of
from ..model.recorded.places import Activity, Site
from ..model.tables import grouped, scaled, summed
from . import policy

#: These kinds of site name an activity too. They are all that an older journal tells.
_OF_KIND: dict[str, Activity] = {
    "data": "data",
    "environment": "environment",
    "communication": "communication",
    "logging": "logging",
}


def activity_shares(stretch: Stretch) -> dict[Activity, float]:
    """The share of the time that each activity takes, largest first, or nothing without stacks."""
    if not stretch.window.sites:
        return {}
    shares = {name: sum(parts.values()) for name, parts in parts_by_activity(stretch).items()}
    return dict(sorted(scaled(shares, 1).items(), key=lambda entry: -entry[1]))


def parts_by_activity(stretch: Stretch) -> dict[Activity, dict[Part, float]]:
    """The seconds of each activity's parts, which add up to the time of the stretch.

    A wait for a core stretches whatever runs, so it is spread over the other parts.
    """
    own: dict[Site | None, Activity] = dict.fromkeys(_preparing_checkpoints(stretch), "checkpoint")
    own |= dict.fromkeys(_own_evaluation(stretch), "evaluation")
    parts = {part: seconds for part, seconds in stretch.parts.items() if part.kind != "core_wait"}
    tables: dict[Activity, dict[Part, float]] = {}
    for part, seconds in scaled(parts, stretch.window.seconds).items():
        activity = own.get(part.site) or _activity_of(part)
        tables.setdefault(activity, {})[part] = seconds
    return tables


def _activity_of(part: Part) -> Activity:
    if part.kind in LOGGING:
        return "logging"
    if part.site is None or part.site.kind == "device":
        return "other"
    if part.site.purpose.activity != "other":
        return part.site.purpose.activity
    return "logging" if part.site.for_log else _OF_KIND.get(part.site.kind, "other")


def _preparing_checkpoints(stretch: Stretch) -> list[Site]:
    """The sites that only the lines which save reach, such as those that gather the state."""
    sites = lines_of(stretch.parts)
    saving = {site.purpose.entry for site in sites if site.purpose.activity == "checkpoint"}
    rest = [site for site in sites if site.purpose.activity == "other" and site.purpose.condition]
    return [site for site in rest if site.purpose.entry in saving]


def _own_evaluation(stretch: Stretch) -> set[Site]:
    """The sites at which the user's own code runs the model without gradients, now and then.

    What does so at each update, as a teacher or a target network does, is part of training. So is
    what may be a policy that acts.
    """
    lines = lines_of(stretch.parts)
    if any("environment" in (site.purpose.activity, site.hint) for site in lines):
        return set()
    trains = {s.purpose.condition for s in lines if s.purpose.activity in ("backward", "optimizer")}
    candidates = (s for s in lines if s.purpose.no_grad and s.purpose.activity != "checkpoint")
    found: set[Site] = set()
    for sites in grouped(candidates, lambda site: site.purpose.entry):
        condition = sites[0].purpose.condition
        is_scheduled = condition is not None and condition not in trains
        runs_model = any(site.purpose.activity == "forward" for site in sites)
        if runs_model and (is_scheduled or _comes_in_stalls(sites, stretch)):
            found.update(sites)
    return found


def _comes_in_stalls(sites: list[Site], stretch: Stretch) -> bool:
    """Whether these sites are seen in long updates, and the rest of the code far less so."""
    window = stretch.window

    def split(table: Mapping[Site, float]) -> dict[bool, float]:
        return {True: 0.0, False: 0.0} | summed((s in sites, t) for s, t in table.items())

    stalled, every = split(window.stall_sites), split(window.sites)
    is_mostly = {key: stalled[key] > policy.MAJORITY * every[key] for key in every}
    return is_mostly[True] and not is_mostly[False]
