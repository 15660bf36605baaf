"""Tolerances that the searches and the statistics share."""

SUCCESS_TOLERANCE = 1e-9  # maximum relative gap to the optimum that counts as success
FRONT_SIZE_FACTOR = 2  # fronts are proved and compared up to this many times the size of the optimum
FRONT_TOLERANCE = 1e-6  # above SUCCESS_TOLERANCE, since a front's errors are computed incrementally
