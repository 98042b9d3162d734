"""The numbers that decide when a live run is judged, and which findings are warned of.

The age of the first look is in `model/live.py`, because the training process needs it too.
"""

#: A look is worth making, and can confirm another, once there is this share more to see.
MORE_TO_SEE = 0.4
#: The longest time between two looks, at a run that gives concern and at one that gives none.
MAX_WAIT_SECONDS = 600.0
MAX_CALM_WAIT_SECONDS = 1800.0
#: Before this age, a small loss may be warm-up, and growth may be a buffer that is nearly full.
YOUNG_SECONDS = 30.0
#: A young run is warned of a loss from this share of its time.
MIN_YOUNG_SEVERITY = 0.2
#: A loss with no known cause gives the user nothing to change, so it has to be larger.
MIN_UNEXPLAINED_SEVERITY = 0.3
#: A finding that has become this many times as bad is told again, and needs no more waiting.
MUCH_WORSE = 3
#: Growth is told at the first look that finds it if the resource will run out within this time,
URGENT_SECONDS = 600.0
#: or if it has already taken this share of what is left, which no start-up of a cache explains.
URGENT_SHARE_TAKEN = 0.01
#: A standstill is told again once it has lasted this many times as long.
MUCH_LONGER = 20
#: A process sends its status at least this often, unless no Python code can run in it.
OVERDUE_SECONDS = 22.0
#: Its monitor thread then waits for the GIL if it wakes this often a second. The default is 200.
MIN_GIL_REQUESTS = 10
#: The silence is then recorded this often, or each time it has grown by this share.
RECORD_SECONDS, RECORD_SHARE = 5.0, 0.1

#: A cgroup's count of kills is read this often, so that an old kill is not blamed for a death.
RECOUNT_KILLS_SECONDS = 30.0
#: A process that dies this soon after the reporter got SIGTERM is taken to have got it too.
SAME_SIGNAL_SECONDS = 5.0
#: After its verdict, a program has this long to exit before the reporter gives up on its code.
EXIT_WAIT_SECONDS = 10.0
