"""The default `fit`, with no settings, on the published records."""

import time
import warnings
from functools import cache

import numpy as np
from harness import duration, headline, table
from scipy.signal import lfilter, lfiltic

import narxsweep
from narxsweep.utils.registry import get_builtin_option, list_builtin_names

RECORDS = [
    name
    for name in list_builtin_names("dataset")
    if get_builtin_option("dataset", name).component.__module__.endswith("published")
]
WINDOWS = {"emps": 20, "coupled_drives_low": 10, "coupled_drives_high": 10}  # test samples left out; otherwise 50
PUBLISHED = [  # Champneys et al. 2024: polynomial NARX, Gaussian-process NARX and SUBNET
    ("Silverbox, multisine, mV", "silverbox", {}, 1000, "0.640", "0.301", "0.36"),
    ("Silverbox, arrow, mV", "silverbox", {"test": "arrow"}, 1000, "2.25", "0.60", "1.4"),
    ("the same without extrapolation", "silverbox", {"test": "arrow_no_extrapolation"}, 1000, "0.571", "0.259", "0.32"),
    ("Wiener-Hammerstein, mV", "wiener_hammerstein", {}, 1000, "27.3", "23.1", "0.241"),
    ("EMPS, mm", "emps", {}, 1000, "5.17", "1690", "4.61"),
    ("Cascaded tanks, V", "cascaded_tanks", {}, 1, "0.413", "0.622", "0.306"),
    ("Coupled drives, low", "coupled_drives_low", {}, 1, "0.100", "0.102", "0.115"),
    ("Coupled drives, high", "coupled_drives_high", {}, 1, "0.141", "0.090", "0.074"),
]
FROLS = "sysidentpy.FROLS"


def split(name, **settings):
    """The training and test signals, and how many test samples only serve as initial conditions."""
    train, test = narxsweep.load_dataset(name, **settings).usual_split()
    if test is None:
        train, test = train.between(0, len(train) * 2 // 3), train.between(len(train) * 2 // 3, len(train))
    return train, test, min(WINDOWS.get(name, 50), len(test) // 4)


def free_run_rmse(model, test, window):
    """A model that looks back further than the window is given, and not judged on, as many samples as it needs."""
    given = max(window, model.max_lag)
    with warnings.catch_warnings(action="ignore"):
        errors = (model.simulate(test.u, test.y[:given]) - test.y)[given:]
    return np.nan_to_num(np.sqrt(np.mean(errors**2)), nan=np.inf)


def baseline_rmse(train, test, window):
    """The linear ARX baseline, in NumPy and SciPy alone."""

    def regressors(signals, n):
        lagged = [
            signals.values[s, n - k : len(signals) - k] for s in range(len(signals.names)) for k in range(s == 0, n + 1)
        ]
        return np.column_stack([*lagged, np.ones(len(signals) - n)])

    def rmse(n, fitted, test_signals, start):
        theta = np.linalg.lstsq(regressors(fitted, n), fitted.y[n:])[0]
        feedback, drive = np.append(1, -theta[:n]), regressors(test_signals, n)[start - n :, n:] @ theta[n:]
        run = lfilter([1], feedback, drive, zi=lfiltic([1], feedback, test_signals.y[:start][::-1][:n]))[0]
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.sqrt(np.mean((run - test_signals.y[start:]) ** 2)), nan=np.inf)

    cut = len(train) * 3 // 4
    orders = [n for n in (1, 2, 3, 4, 6, 8, 10, 15, 20, 30) if n <= window and 3 * (n + 1) * len(train.names) <= cut]
    return rmse(min(orders, key=lambda n: rmse(n, train.between(0, cut), train, cut)), train, test, window)


def geometric_mean(ratios):
    return np.exp(np.log(np.minimum(ratios, 5)).mean())


@cache
def fit_record(name, estimator):
    """Return the model of a record's training signals, and the seconds that its fit took."""
    train, settings = split(name)[0], {}
    if estimator == FROLS:
        lags, degree = (5, 3) if train.n_inputs == 1 else (3, 2)
        settings = {"ylag": lags, "xlag": lags, "degree": degree, "info_criteria": "bic"}
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = narxsweep.fit(train.u, train.y, estimator=estimator, progress=False, **settings)
    return model, time.perf_counter() - start_time


def summarise_ratios(ratios):
    return f"{geometric_mean(ratios):.2f}; over 1.25 on {(ratios > 1.25).sum()}, and {np.isinf(ratios).sum()} diverged"


def records():
    for estimator in "auto", "ensemble":  # loads the kernels
        narxsweep.fit(None, split("coupled_drives_low")[0], estimator=estimator)
    rows, ratios = [], []
    for name in RECORDS:
        (train, test, window), fits = split(name), [fit_record(name, each) for each in ("auto", "ensemble", FROLS)]
        baseline = baseline_rmse(train, test, window)
        ratios.append([free_run_rmse(model, test, window) / baseline for model, _ in fits])
        shown = [f"{ratio:.2f}" if np.isfinite(ratio) else "diverged" for ratio in ratios[-1]]
        sizes = [f"{len(train):,}", f"{baseline:.3g}", len(fits[0][0].terms)]
        rows.append([f"`{name}`", *sizes, *shown])
        print(rows[-1], flush=True)
    auto, ensemble, frols = map(summarise_ratios, np.transpose(ratios))
    job = "Free-run error on 24 published records, over a linear model's"
    headline(job, f"`auto`: {auto}. `ensemble`: {ensemble}", f"FROLS: {frols}")
    return table(["Record", "Rows", "Baseline RMSE", "Terms", "`auto`", "`ensemble`", "FROLS"], rows)


def record_times():
    narxsweep.fit(None, split("cascaded_tanks")[0])  # loads the kernels
    times = np.array([[fit_record(name, each)[1] for name in RECORDS] for each in ("auto", FROLS)])
    rows = [
        [label, *map(duration, (np.median(each), each.max(), each.sum()))]
        for label, each in zip(("`auto`", "FROLS"), times, strict=True)
    ]
    return table(["Time of a fit", "Median", "Longest", "All 24"], rows)


def official():
    rows, estimators = [], ("auto", "state_space", "ensemble")
    for label, name, settings, unit, *published in PUBLISHED:
        errors = (free_run_rmse(fit_record(name, each)[0], *split(name, **settings)[1:]) for each in estimators)
        seconds = duration(fit_record(name, "state_space")[1])
        rows.append([label, *(f"{unit * error:.3g}" for error in errors), *published, seconds])
    published_names = ["Polynomial NARX", "Gaussian-process NARX", "SUBNET"]
    return table(["Benchmark", *(f"`{each}`" for each in estimators), *published_names, "Time of `state_space`"], rows)


def one_row_fewer():
    changes = {}
    for name in RECORDS:
        train, test, window = split(name)
        shorter = narxsweep.fit(train.u[:-1], train.y[:-1], progress=False)
        changes[name] = (
            free_run_rmse(shorter, test, window) / free_run_rmse(fit_record(name, "auto")[0], test, window) - 1
        )
    large = ", ".join(f"`{name}` {change:+.0%}" for name, change in changes.items() if not abs(change) < 0.25)
    steady = sum(abs(change) < 0.25 for change in changes.values())
    return table(["Test error changes by under 25 %", "The others"], [[f"{steady} of {len(changes)}", large or "none"]])
