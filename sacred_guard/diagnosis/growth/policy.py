"""Every line between growth that is fine and growth worth acting on. See docs/verdicts.md."""

from ..policy import BLAMED_SHARE as BLAMED_SHARE
from ..policy import LEAST_SAMPLES as LEAST_SAMPLES

#: Memory is new, and no preallocated buffer, if the reserved bytes rise by this share of it.
NEW_SHARE = 0.8

#: How long a run is taken to last when nobody says.
USUAL_HORIZON_SECONDS = 7 * 86_400.0

#: A known total of steps never makes the horizon shorter than this, because a short run is
#: usually a trial for a long one.
SHORTEST_PLANNED_SECONDS = 6 * 3_600.0

#: Growth is projected no further than this many times the stretch in which it was seen.
FURTHEST_PROJECTION = 1_000

#: Growth is a fault if it would take this share of what is left. The share is small because the
#: machine's other jobs, and the run's own peaks, need the rest.
FAULT_SHARE = 0.1

#: Allocators and caches move a healthy process's memory by this much.
NOISE_BYTES = 12e6

#: The same for threads, descriptors and child processes, which pools start and end.
NOISE_COUNT = 10

#: Pages that forked workers have copied count from here, although the copying has an end.
LEAST_COPIED_BYTES = 64e6

#: What is taken to be left where nothing was recorded: Linux's default limit on descriptors,
#: and the free memory of a small server.
USUAL_COUNT_LIMIT = 1_024
USUAL_FREE_BYTES = 16e9

#: A container may allow a billion descriptors, but the next machine will not.
HIGHEST_COUNT_LIMIT = 65_536
