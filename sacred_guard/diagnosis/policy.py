"""Every line between "fine" and "worth acting on". docs/verdicts.md lists the same numbers."""

#: A change counts when noise would cause it less often than this many standard deviations.
SURE_DEVIATIONS = 3.0

# Time.

#: With less than this, a trend cannot be told from the start of a program.
MIN_SECONDS = 3.0
MIN_WINDOWS = 6

#: The smallest slowdown worth a person's time, as a ratio of the time that a step takes. Only a
#: long and steady drift counts from here.
MIN_SLOWDOWN = 1.06

#: Healthy runs on shared machines move between levels this far apart, and stay there for hours.
WANDER = 1.2
WANDER_SECONDS = 7_200.0
WANDER_UPDATES = 30  # Where this many take longer, they stand in for those hours.

#: They also have slow spells, which are steeper. A spell that has ended must reach this, and so
#: must a rise in a short run that no part of the program is seen to cause.
LARGE_SLOWDOWN = 1.4

#: A rise is a passing disturbance until it has lasted this long, or a quarter of a shorter run.
LASTING_SECONDS = 15.0

#: A rise counts once it has cost this share of the run, or at once if it is large and goes on.
MIN_LOSS = 0.02

#: Programs settle at their start: buffers fill, and learning follows collection. A step within
#: this many seconds, or this share of the run, is a change of phase and not a slowdown.
SETTLING_SECONDS = 60.0
SETTLING_SHARE = 0.01

#: A cost that is not training, such as logging or waiting for a core, counts from this share.
COSTLY_SHARE = 0.15

#: A part of the program is blamed if it holds this share of the added time.
BLAMED_SHARE = 0.5

# Memory and other resources.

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

#: Memory is new, and no preallocated buffer, if the reserved bytes rise by this share of it.
NEW_SHARE = 0.8

#: The same for threads, descriptors and child processes, which pools start and end.
NOISE_COUNT = 10

#: Pages that forked workers have copied count from here, although the copying has an end.
MIN_COPIED_BYTES = 64e6

#: What is taken to be left where nothing was recorded: Linux's default limit on descriptors,
#: and the free memory of a small server.
USUAL_COUNT_LIMIT = 1_024
USUAL_FREE_BYTES = 16e9

#: A container may allow a billion descriptors, but the next machine will not.
HIGHEST_COUNT_LIMIT = 65_536
