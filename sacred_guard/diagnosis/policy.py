"""Every line between "fine" and "worth acting on". docs/verdicts.md lists the same numbers."""

#: A change counts when noise would cause it less often than this many standard deviations.
SURE_DEVIATIONS = 3.0

#: With less than this, a trend cannot be told from the start of a program.
LEAST_SECONDS = 3.0
LEAST_SAMPLES = 6

#: The smallest slowdown worth a person's time, as a ratio of the time that a step takes. Only a
#: long and steady drift counts from here.
LEAST_SLOWDOWN = 1.06

#: Healthy runs on shared machines move between levels this far apart, and stay there for hours.
WANDER = 1.2
WANDER_SECONDS = 7_200.0

#: They also have slow spells, which are steeper. A spell that has ended must reach this, and so
#: must a rise in a short run that no part of the program is seen to cause.
LARGE_SLOWDOWN = 1.4

#: A rise is a passing disturbance until it has lasted this long, or a quarter of a shorter run.
LASTING_SECONDS = 15.0

#: A rise counts once it has cost this share of the run, or at once if it is large and goes on.
LEAST_LOSS = 0.02

#: Programs settle at their start: buffers fill, and learning follows collection. A step within
#: this many seconds, or this share of the run, is a change of phase and not a slowdown.
SETTLING_SECONDS = 60.0
SETTLING_SHARE = 0.01

#: A cost that is not training, such as logging or waiting for a core, counts from this share.
COSTLY_SHARE = 0.15

#: A part of the program is blamed if it holds this share of the added time.
BLAMED_SHARE = 0.5
