"""The tuned constants of the default method. Limits on time and memory, and numerical tolerances, are not listed."""

# Tests
SIGNIFICANCE = 1e-4  # of the residual tests, and of an input's effect
FEEDBACK_SIGNIFICANCE = 1e-6
MIN_FEEDBACK_GAIN = 0.01  # of an input's innovation variance; on a long record, less is significant but causes no bias
MIN_T_STATISTIC = 10.0  # terms that only approximate a plant rarely all exceed this
MAX_BASELINE_RATIO = 2.0  # of the free-run error of the criterion's optimum to that of the linear ARX model

# Model sizes
MIN_ROWS_PER_PARAMETER = 3
ROWS_PER_LAG = 10  # a lag or a delay is at most a record's length divided by this
SHORT_LAGS = 4  # in products, in noise models, and in the tests for delays and feedback
MAX_LINEAR_ORDER = 10
MAX_CANDIDATES = 300
MAX_CRITERION_TERMS = 30
MAX_ADDED_TERMS = 4  # nonlinear terms, to the best linear model

# Preprocessing
SPIKE_THRESHOLD = 6.0  # robust standard deviations of the residuals
MAX_SPIKE_LENGTH = 3  # samples; a longer deviation is a real change
MAX_SPIKE_FRACTION = 0.02  # of each tail, which is winsorised so that spikes do not inflate the output's deviation
MIN_EVIDENCE_RATIO = 0.5  # the fraction of the strongest lags' likelihood-ratio statistic that other lags must add
BAND_POWER = 0.99  # the fraction of a signal's power, above the white-noise floor, that defines its band
SAMPLES_PER_PERIOD = (16, 4)  # after decimation, at the upper edge of the output's band and of an input's
MIN_DECIMATED_SAMPLES = 300
DRIFT_TOLERANCE = 0.5  # the maximum relative difference between the drift in one block and the overall drift

# Searches
N_FOLDS = 4
MAX_STALLED_STEPS = 2  # a sequence of growing models ends after this many steps without improvement
GROWTH_FRACTION = 0.3  # a step adds this fraction of the current terms, plus one
PRUNING_FRACTION = 0.1  # a term is dropped if its gain is below this fraction of the newest terms' mean gain
SIZE_PENALTY_EXPONENT = 0.125  # the validation error is multiplied by the number of terms to this power
DISAGREEMENT_WEIGHT = 0.25  # low, since most inputs in use resemble the training inputs
STRONG_TERM_PENALTY = 0.3  # of ln(SSE); exceeds the gain of a term that only compensates for the noise model
TRANSIENT_FRACTION = 0.05  # of a free run from measured samples, whose errors are not counted
MAX_RESTARTS = 8  # of a free run in training (multiple shooting)

# Extrapolation
EXTRAPOLATION_GAIN = 1.2  # of the training range; a fitted polynomial is rarely accurate beyond that
STRESS_GAIN = 3.0  # multiplies the training inputs' deviations from their means, in the test for removing the clips
DIVERGENCE_RATIO = 10.0  # the maximum ratio of simulated to measured peak deviation from the mean
SATURATION_WIDTHS = (0.03, 0.1, 0.3)  # in standard deviations of the signal
