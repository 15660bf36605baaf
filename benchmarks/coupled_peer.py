"""fastcan's model of several outputs. This runs in the peers' environment."""

import signal

import numpy as np
from harness import load_signals, time_calls

TERMS_AN_OUTPUT = 10


def fit_coupled(data, ny, nu, degree, time_limit):
    """The time of the fit and the test free run, unless the fit passes `time_limit` seconds."""
    from fastcan.narx import make_narx

    def fit(u, y):
        lags = {"max_delay": max(ny, nu), "include_zero_delay": [False] * u.shape[1]}
        model = make_narx(u, y, TERMS_AN_OUTPUT, poly_degree=degree, verbose=0, **lags)
        return model.fit(u, y, coef_init="one_step_ahead")

    signal.alarm(time_limit)  # which ends the process, since fastcan's compiled code can swallow an exception
    seconds, model = time_calls(lambda: fit(*load_signals(data)), warm=False, seconds=0)
    signal.alarm(0)
    arrays = np.load(data)
    return {
        "seconds": seconds,
        "run": model.predict(arrays["test_u"], y_init=arrays["test_y"][: model.max_delay_]).tolist(),
    }
