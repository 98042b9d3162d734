"""The numbers that decide a verdict, each with its one meaning. docs/verdicts.md has the main ones.

Two that are equal today have two names if one could change without the other.
"""

# Evidence.

#: A change counts when noise would cause it less often than this many standard deviations.
SURE_DEVIATIONS = 3.0
#: What holds more than this share of an amount holds most of it, and so gives it its name.
MAJORITY = 0.5
#: A function or a holder is blamed if it has this share of the added time, or of the growth.
BLAMED_SHARE = 0.5
#: With less than this, a trend cannot be told from the start of a program.
MIN_SECONDS, MIN_WINDOWS, MIN_SNAPSHOTS = 3.0, 6, 6
#: A finding that the user can do little about counts this much, so that others come before it.
UNMENDABLE_WEIGHT = 0.5
#: Of the sweeps in which no setting matters, at most this share has one named.
FALSE_LEAD_SHARE = 0.05

# The fit.

#: These bound its cost. Two points always lie on a line, so a piece needs a third.
MAX_POINTS, MAX_PIECES, MIN_PIECE_POINTS = 128, 8, 3
#: A piece has a level, a slope and a start, and Schwarz's criterion charges a half for each.
PIECE_PRICE = 1.5
#: A wander that lasts longer than expected is less likely, by this power of the excess.
LONG_WANDER_PENALTY = 4
#: A point is an outlier this many times as far off as this share of the points move.
OUTLIER_FACTOR, OUTLIER_QUANTILE = 3, 0.75
#: The least noise assumed in time, and in memory. With less, the fit would follow trifles.
MIN_TIME_NOISE, MIN_MEMORY_NOISE = 0.003, 1e-4

# Stages, pauses and cycles.

#: A stage is judged in full from this share of the run. In a shorter one only a large rise counts.
MIN_STAGE_SHARE = 0.15
#: Pauses are this many times as long as any other gap, and few. More of them are work.
PAUSE_FACTOR, MAX_PAUSES = 5, 12
#: A gap in which no work was seen is a pause from this length too, unless it recurs as evaluation
#: does. Beyond the second length it is one even then, for a job's time limit recurs as well.
LONG_GAP_SECONDS, LONGEST_WORK_SECONDS = 600.0, 7_200.0
#: Work that recurs, even if it grows, takes less than this many times as long as the time before.
RECURRING_LENGTH_RATIO = 2.5
#: Work recurs if it comes this often, at distances that differ by less than this ratio.
MIN_CYCLES, EVEN_SPACING = 3, 1.4
#: Stalls come at a fixed interval of steps if their count never slips from it by this many. Cutting
#: the run into blocks accounts for a slip of one, and the run's own two ends for another.
MAX_REGULAR_STALL_SLIP = 2
#: A window does not end exactly with its cycle, and that error weighs less in few, long blocks.
MAX_CYCLE_BLOCKS = 24
#: A cycle swings the pace by this ratio, which is half a wander. Less could be noise.
MIN_CYCLE_SWING = 1.2**0.5
#: A period is sought up to this many in the run, so that three are still found if one is cut short.
MIN_PERIODS = 2.5
#: A last cycle that lacks no more than this share is whole, since the period is an estimate.
CYCLE_SLACK = 0.05

# Rises.

#: The smallest slowdown worth a person's time. Only a long and steady drift counts from here.
MIN_SLOWDOWN = 1.06
#: Healthy runs on shared machines move between levels this far apart, and stay there for this
#: many seconds, or this many updates if they take longer.
WANDER, WANDER_SECONDS, WANDER_UPDATES = 1.2, 7_200.0, 30
#: They also have slow spells, which are steeper. A rise beyond this ratio is not one of them.
LARGE_SLOWDOWN = 1.4
#: One such spell of the machine can fill a run that is shorter than this.
SHORT_RUN_SECONDS = 60.0
#: A rise is a passing disturbance until it has lasted this long, or this share of a shorter run.
LASTING_SECONDS, LASTING_SHARE = 15.0, 0.25
#: A loss below this share of the run is not worth acting on, unless it is steep and goes on.
MIN_LOSS = 0.02
#: A spell that has ended, and was no steeper than a machine's, counts by this share of the run.
MIN_SPELL_LOSS = 0.15
#: Programs settle at their start, as buffers fill and learning follows collection. A rise that
#: ends within this many seconds, or this share of the run, may be that.
SETTLING_SECONDS, SETTLING_SHARE = 60.0, 0.01
#: The pace before such a rise was steady while it kept within this share of the rise.
STEADY_RISE_SHARE = 0.25
#: New work also calls old functions, so in such a rise it need only hold this share of it.
EARLY_NEW_WORK_SHARE = 0.25
#: With fewer stack samples than this before a step, it is not known what work ran then.
MIN_STACK_SAMPLES = 10
#: A pace has settled if it then rises at less than this share of its earlier rate.
SETTLED_RATE_SHARE = 0.25
#: A rise was a jump if this share of it came between two neighbouring blocks.
JUMP_SHARE = 2 / 3
#: A slow level is a warm-up only if it holds less than this share of the blocks.
WARM_UP_SHARE = 0.25
#: The start and the end of a slope are each one of this many parts: short, but not one point.
END_PARTS = 6
#: A level is read from this share of the points, near enough to show a curve that a line misses.
LEVEL_SHARE = 1 / 16
#: The busiest function gains most from any general slowing, so this much of its share of the
#: early time is added to `BLAMED_SHARE`.
BUSY_FUNCTION_WEIGHT = 1 / 3
#: The rest of the code grew in proportion with a function if it slowed by this power of the rise.
#: Some of the rest is a fixed cost of each update, so less than 1 is asked.
PROPORTION_POWER = 2 / 3
#: CPU time below this share of the time is mostly that of waking up, and says nothing of the rest.
MIN_REST_CPU = 0.02
#: A line of another thread is blamed only if it gained this many times as much as any other.
AWAITED_LEAD = 2
#: A worker has the fault too if it gained this share of what the worst one did.
LIKE_WORKER_SHARE = 1 / 3
#: A counter is a clock, and counts no steps, if it is this near to one of these rates a second.
CLOCK_TOLERANCE, CLOCK_RATES = 0.02, (1, 1e3, 1e6, 1e9)

# The machine's own speed.

#: A probe that is this many times slower or faster than the usual one was disturbed.
MAX_PROBE_RATIO = 3
#: A machine that stays slow is a finding once it has cost this much. Less is a passing spell.
MIN_MACHINE_LOSS_SECONDS = 60.0
#: A line's share is compared between the first and the last of this many parts of the run.
SHARE_PARTS = 3
#: That share is set against the rest of the code, but no less than this, where noise would rule.
MIN_REST_SHARE = 0.15
#: A share overstates a large rise, so no more than this ratio of it must show in the pace.
MAX_SHARE_RATIO = 2

# Measured costs and steady work.

#: A cost that is not training, such as logging or waiting for a core, counts from this share.
COSTLY_SHARE = 0.15
#: It must exceed this share even after its sampling error is taken off.
SURELY_COSTLY_SHARE = 0.1
#: Some waiting is normal with as many workers as cores, and a shared host steals in spells. So
#: those waits count only from this share.
HEAVY_WAIT_SHARE = 0.3
#: A process is named as the rival if it ran for this share of the time that training waited, or
#: of the time that training ran, which is less among many rivals.
MIN_RIVAL_SHARE = 0.25
#: A cost below this share cannot hold a rise that counts, and is not fitted.
MIN_FITTED_SHARE = MIN_LOSS / 2
#: A cost's share also rises when the rest gets faster, so it must add this share of a step too.
MIN_COST_GAIN = (MIN_SLOWDOWN - 1) / 2
#: What costs leave of a block is taken to be at least this share. Less is too rough to use.
MIN_OWN_SHARE = 0.02
#: From this share of logging, the calls are named and not the threads that write for them.
MIN_CALL_SHARE = 0.02
#: A thread or a job that uses this share of its cores has no idle time to speak of.
BUSY_SHARE = 0.75
#: A beat costs at most this many times its CPU time, since switching threads takes time too.
MAX_BEAT_OVERRUN = 1.2
#: Log lines that take this share hold the training step itself, however many values they log.
WHOLE_STEP_SHARE = 0.85
#: Stalls are told of between these shares. Above, the long gaps are the updates, and the short
#: ones a burst of log calls.
MIN_STALL_SHARE, MAX_STALL_SHARE = 0.05, 0.85
#: More workers would help a job that spends this share in environments or on loading data.
FEEDING_SHARE = 0.15
#: A printed rate that fell by this ratio may alarm its reader, and gets a note.
NOTED_RATE_FALL = MIN_SLOWDOWN**0.5

# Savings. They decide no verdict. Costs were measured as docs/benchmarks.md tells.

#: A smaller gain is lost in the noise of a machine, and is not worth a change.
MIN_SPEED_UP = 1.1
#: Work still recurs if it was seen within this last share of the run.
RECENT_SHARE = 0.25
#: Work is to come one of these many times less often: the first that leaves it this share.
RARER_FACTORS, SLIGHT_SHARE = (10, 20, 50, 100), 0.03
#: A checkpoint or the loading of a batch leaves the CPU's caches cold. That slows what follows by
#: this share of its own time, or of the rest if that is less.
COLD_CACHE_SHARE = 0.25
#: After a batch it costs this much at most, since a longer step does not fit the caches anyway.
COLD_CACHE_SECONDS = 0.001
#: What it costs training to take a batch from a worker, and to have a process step an environment.
BATCH_HANDOVER_SECONDS, ENVIRONMENT_HANDOVER_SECONDS = 0.001, 0.00015
#: Workers that only wait need no core, but each takes memory.
MAX_WAITING_WORKERS = 16
#: Each further worker takes memory, so a step may be this many times as long as the shortest.
NEAR_BEST = 1.05
#: Training that waits this share of its time for batches has workers with no time to spare.
STARVED_SHARE = 0.05
#: Switching threads costs this many times its time in the kernel, as they spin and caches go cold.
SWITCH_COST = 2.5
#: That is rough, so at least this share of the training thread's CPU time is taken to be work.
MIN_USEFUL_SHARE = 0.8
#: Other jobs that take less than this much of a core leave it free for one of torch's threads.
SLIGHT_RIVAL_CORES = 0.25
#: Anomaly detection's tracebacks cost this many times what stacks show of them.
TRACE_FACTOR = 1.35
#: Its search for NaNs costs this much for each gradient, and for each value on one core.
SEARCHED_GRADIENT_SECONDS, SEARCHED_VALUE_SECONDS = 5e-6, 1.5e-9
#: It takes up to this share of the backward pass. Where the gradients were not counted, it is
#: taken to last this many times as long as the tracebacks.
NAN_SEARCH_SHARE, NAN_SEARCH_FACTOR = 0.65, 2
#: What a profiler, and each of its options, adds to a call or to a node of the autograd graph.
PROFILED_EVENT_SECONDS = {
    "cProfile": 0.7e-6,
    "torch.profiler": 20e-6,
    "record_shapes": 25e-6,
    "profile_memory": 25e-6,
    "with_stack": 50e-6,
}
#: A cost that is estimated, and not seen, is taken to be no more than this share of a step.
MAX_ESTIMATED_SHARE = 0.8

# The heartbeat of an unguarded run.

#: The estimate of a beat's cost may be off by this factor, on a machine that is not known.
BEAT_SIZE_TOLERANCE = 4
#: An update may have met a beat if it took this many times as long as this fastest share.
BEAT_STALL_FACTOR, FAST_SHARE = 1.8, 0.1
#: Slow updates within this share of the interval, and this many updates, met the same beat.
SAME_BEAT_SHARE, SAME_BEAT_UPDATES = 0.1, 2
#: A stall is on time within these shares of the interval and of the beat, plus one update.
INTERVAL_SLACK, BEAT_SLACK = 0.15, 0.25
#: This share of the stalls must be on time. The others may have any cause.
ON_TIME_SHARE = 2 / 3
#: Updates longer than this share of the interval hardly fit between beats.
CROWDED_SHARE = 0.25
#: The pace must have slowed by this much of the beats' share, or they always cost that much.
BEAT_RISE_SHARE = 1 / 3

# Standstills.

#: A job stands still once nothing in it has got anywhere for this long, and for this many times
#: its longest update. A checkpoint, or a server's retry, can block for some seconds.
STILL_SECONDS, STILL_FACTOR = 20.0, 2
#: Until two updates have given a pace, it takes this long.
FIRST_STILL_SECONDS = 60.0
#: With no log, a thread that is woken this often may be making an update each time.
QUICK_SECONDS = 2.0
#: From this share of that time, a recording that ends there is not called healthy.
DOUBTFUL_STILL_SHARE = 0.4
#: A queue hides the death of what fills it for up to this many seconds, or this many updates.
DEATH_SECONDS, DEATH_UPDATES = 30.0, 1_000

# A job that is seen from outside.

#: TensorBoard's writers flush every two minutes, and others by the page. A job has stopped if
#: its log is older than that allows, plus this many of its longest updates.
LATE_WRITE_SECONDS, LATE_UPDATES = 300, 2
#: What a part took earlier is not known, so it must hold more of a rise than `BLAMED_SHARE`.
OBSERVED_BLAMED_SHARE = BLAMED_SHARE**0.5

# Two runs compared.

#: A step must surely take this much longer for a run to be slower, unless the user says otherwise.
SPEED_TOLERANCE = 0.05
#: The margin of a change, in standard deviations. It is one test, and the tolerance comes on top.
CHANGE_DEVIATIONS = 2.0
#: A run's scatter is taken from this many blocks: enough to estimate it, and each of them long.
CHANGE_BLOCKS = 12
#: Work on a CPU slows by at least this power of the probe's slowing, and at most in proportion.
MIN_MACHINE_POWER = 0.7
#: Rivals for a core also empty its caches. That slows work by up to this much of the wait's share.
MAX_CACHE_COST = 0.5
#: Two starts of one program compute at speeds this far apart, by where their data lie in memory.
RERUN_MARGIN = 0.04
#: Where the machine's speed is not known, it may differ by this much between two runs.
UNPROBED_MARGIN = 0.15
#: Counts of steps that differ by less than this share are the same, since windows end unevenly.
LIKE_STEPS_SHARE = 0.02
#: A line that is gone was edited if a new one in its function has this share of its text.
EDITED_LIKENESS = 0.7
#: A second run with less than this share of the first one's updates may end before a fault shows.
MIN_RERUN_SHARE = 0.5

# Whether something grows.

#: Allocators and caches move a healthy process's memory by this much.
NOISE_BYTES = 12e6
#: Pools start and end this many threads, descriptors and child processes.
NOISE_COUNT = 10
#: Growth must show in each of this many parts of a stretch, where a step shows in one.
GROWTH_PARTS = 4
#: No part may be this many times as slow as another, or the growth is levelling off.
MAX_UNEVENNESS = 4
#: The gain must be this many times its deepest setback, or the curve only wanders.
MIN_GAIN_OVER_SETBACK = 4
#: A step this many times as large as most others is a new phase, or the allocator's doing.
JUMP_FACTOR = 2
#: What has emptied before may only be filling again, until it gains this many times as much.
REFILL_FACTOR = 2
#: Growth has stopped if the last of so many equal gains takes this many times as long as any.
STOPPED_LEVELS, STOPPED_FACTOR = 20, 2
#: A holder levels off if each part of its curve gains at most this share of the last one's gain.
MAX_LEVELLING_SHARE = 0.9
#: The same for a process's memory, which is less exact than a length.
MAX_LEVELLING_BYTES_SHARE = 0.6
#: Even an exact count gives a rate that is only this good, since a run's pace varies.
MIN_RATE_ERROR = 0.05

# What holds the growth.

#: An item's weight is the median of this many estimates, since each is made from a few items.
WEIGHINGS = 5
#: Fewer new items than this in some cache are no evidence that each of them is enormous.
MIN_OPAQUE_ITEMS = 10
#: Memory is new, and no preallocated buffer, if the reserved bytes rise by this share of it.
NEW_SHARE = 0.8
#: Growth with fewer Python objects than one for this many bytes is not made of them.
NATIVE_BYTES = 4_096
#: Fewer new objects than this make no difference to a garbage collection.
MIN_COLLECTED_ITEMS = 1_000
#: Time in an operator such as `in` is sampled at the next call, up to this many lines on.
LINES_BACK = 2

# Whether growth matters.

#: How long a run is taken to last when nobody says.
USUAL_HORIZON_SECONDS = 7 * 86_400.0
#: A total of steps never gives a shorter horizon, since a short run is often a trial of a long one.
MIN_PLANNED_SECONDS = 6 * 3_600.0
#: Growth is projected no further than this many times the stretch in which it was seen.
MAX_PROJECTION = 1_000
#: Growth is a fault if it would take this share of what is left. The share is small because the
#: machine's other jobs, and the run's own peaks, need the rest.
FAULT_SHARE = 0.1
#: Pages that forked workers have copied count from here, although the copying has an end.
MIN_COPIED_BYTES = 64e6
#: Where nothing was recorded, a small server's memory and Linux's default descriptors are left.
USUAL_FREE_BYTES, USUAL_COUNT_LIMIT = 16e9, 1_024
#: A container may allow a billion descriptors, but the next machine will not.
MAX_COUNT_LIMIT = 65_536
#: To rank it against a share of time lost: the least that growth gets, and the most added to it.
MIN_SEVERITY, ADDED_SEVERITY = 0.2, 0.4
#: Severities that agree to this many decimals are equal, since the weights of items are rough.
SEVERITY_DIGITS = 1
#: Growth that may be the side effect of another fault counts this much, or this much beside a
#: logger, which copies much if it holds much.
SIDE_EFFECT_WEIGHT, LOGGER_SIDE_EFFECT_WEIGHT = 0.5, 0.25
#: Harmless growth of fewer bytes and fewer items than this is not worth a note.
NOTED_BYTES, NOTED_ITEMS = 1e6, 20

# Whether growth ended a run.

#: Growth that takes longer than this is a leak, and is judged by the run's ordinary snapshots.
MAX_BURST_SECONDS = 1_800.0
#: The final rate is measured over at least this long, since the last two readings may be as one.
MIN_BURST_SECONDS = 1.0
#: Memory still rises if it gained this share of its size between two readings. The monitor takes a
#: reading at each rise of about twice as much.
BURST_STEP_SHARE = 0.025
#: A burst reaches back for as long as memory rose at this share of its final rate.
BURST_RATE_SHARE = 0.2
#: A smaller rise is within what one batch or one import takes.
MIN_BURST_BYTES = 100e6
#: With no limit in sight, a burst may be why a job was killed if it added this share to its size.
KILLING_BURST_SHARE = 0.5
