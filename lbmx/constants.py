"""Every number that decides which model, or which level of it, a fit with no settings takes.

Priors, tolerances of convergence and budgets of work are beside the code that they serve.
"""

# Whether a model fits

# A residual statistic may lie this many standard errors from its expectation. A fit makes a few
# such tests, so that a true model is refused about once in a thousand.
STANDARD_ERRORS = 3.5
# It may also be off by this share, which is too little to make ICL split a cluster. Without it, a
# large table would refuse every model.
SLACK = 0.03
# A residual counts for no more than this many of its deviations, so that a few large cells can
# neither make a pattern nor hide one.
LONGEST_RESIDUAL = 3.0
# Past this dispersion, more of the cells' spread is the model's flaw than its noise, and a
# higher optimum is no better a partition.
ROUGH = 2

# Elsewhere

# Each row names this many neighbours in each view. With fewer, the neighbours fall apart into
# chance fragments; with more, they reach out of a small cluster.
NEIGHBOURS = 7
# A fine fit, and the neighbours, leave a cluster at least this many rows on average.
ROWS_IN_A_CLUSTER = 3
# Where a level keeps more than this share of a fit's clusters, there may be more to find.
CROWDED = 0.7
# Clusters that part over half as many neighbours as chance would are more noise than not. They
# score under this share of the most that they could.
FAINT = 1 - 0.5**0.5
# A direction in which neighbours differ by this share of the usual loses half its variance.
RIDGE = 0.5
# Clusters only cut up a continuum if they keep this share of the neighbours that chance would
# part, and if every border still parts this share of what a cut through a cluster would.
CONTINUUM = 0.75

# Stray cells

# The bulk of a column leaves out this share of its cells at each end.
TAIL = 0.025
# A bulk of m cells is taken to be wider by this number over m, since a few cells understate it.
BULK_DOUBT = 30
# Far cells are stray only if they are at most this share of those that are not 0, or just one.
# More of them are the tail of their distribution.
STRAY_SHARE = 0.01

# Batches

# A batch is confounded with a cluster that holds this share of its rows.
CONFOUNDED = 0.9
