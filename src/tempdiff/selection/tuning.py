"""The automatic fit's tuned constants. Tests guard the heuristics that use them."""

# Choosing the instrument.
LAG_MARGIN = 1.5  # standard deviations: low, since a false lag is biased and returns cost little
NEGLIGIBLE_SPREAD = 1e-5  # a smaller share of V's squared spread is no reason to change anything

# Scoring the candidates.
USUAL_PENALTY = 1e-3  # of the flexible fit by which the others are judged
STEADY = 1.5  # how much more variance a lighter penalty may bring to that fit
CAUTION = 0.25  # an extra charge on a candidate's own variance, which keeps unstable ones out
FEW_LIVES = 80  # with fewer endings than this, that charge is more than the variance itself
TREND = 1.0  # standard errors of wandering from which candidates are scored forwards in time
FIRST_PAST, LEAD = 0.25, 0.2  # shares of the log: scoring well ahead lets persistence win a trend

# The control variate.
MOST_DRIFT_COLUMNS = 100  # past this many, a drift of them all takes longer than all the rest
PRICE_OF_A_TERM = 5.0  # in chi-squared: it keeps the drift's degree low on a short log
PRUNING = 4.0  # in chi-squared: it takes idle columns out of a sparse drift
DRIFT_MARGIN = 2.0  # standard deviations of the variate, past which the drift is trusted less
UNSTEADY = 2.0  # this many times the variance shows that outliers have upset the drift
DRIFT_BIAS = 0.35  # the share of the variate's effect that the intervals count as possible bias

# Placing the kernels.
STEADY_SLOPE = 0.7  # how much of a mean slope is discounted, since linear features hold it
LEAST_BENDING = 0.04  # with few columns, kernels vary along each at least this much

# Outliers and extrapolation, as shares of a column's range.
FENCES, PAST_THE_FENCE = (0.25, 1.0), 0.15  # for a lone reading, and for a lasting excursion
CURVES_GO_ON = 0.3  # curves are still right this far past the data; beyond, V is a plane

# The share of R's curvature that may be wrong, and more for each unit that it was stretched.
QUADRATURE_ERROR, STRETCH_ERROR = 0.05, 0.15

# Cut runs, by the mean share of a return that is unseen.
CENSORED, SLOW = 0.1, 0.5  # past these, returns are completed, and a chain is tried
TAIL_SMOOTHING = 20.0  # runs, between cells that are a fortieth of the ranks apart
COHORT_MARGIN = 4.0  # standard deviations
AGEING_MARGINS = (2.0, 7.0)  # standard deviations: more, the further a trend would be carried
OUTLIVED = 0.05  # from this chance of reaching the frontier, only completed returns are trusted
SURE = 0.03  # a standard error, as a share of V's spread, under which returns are left as they are
RUNAWAY = (1.0, 3.0)  # in the completed fit's squared errors: from no share for that fit, to all

# The chain and the log link.
MOST_CELLS, STEPS_PER_CELL = 500, 100
CELL_NOISE = 0.5  # the most that cells may add to V's squared moves
MISSCALED = 0.15  # the most by which whole runs may stretch or shrink the chain's V
SLIGHT_GAP = 0.1  # of V's spread, or in its logarithm
FEW_EVENTS = 30
CLIMBED = 0.1  # of the payoff: a V this high just before an event shows that the state leads to it
ZEROS = 0.005  # the share of rows at which a positive V may come out as 0

FEW_STATES = 64
RARE_SHARE = 0.02  # of the steps
