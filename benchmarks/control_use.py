"""Benchmarks of a model's analysis, of forecasts, and of models with several outputs."""

import sys
import warnings
from itertools import product

import numpy as np
from coupled_peer import TERMS_AN_OUTPUT
from harness import _call, duration, peer, peers_python, ratio, save_arrays, table, time_calls
from records import fit_record, split
from scipy.signal import lfilter
from systems import timing_data

import narxsweep

LEVEL, HORIZONS = 0.9, np.array([1, 10, 50])
RECORDS = [
    "ball_and_hoop", "buck_converter", "cascaded_tanks", "coupled_drives_low", "cstr", "glass_furnace", "hair_dryer",
    "heating_system", "hydraulic_actuator", "motor_generator", "pilot_plant", "two_heaters", "uppsala_tanks", "winding",
]  # fmt: skip
COUPLED = {"glass_furnace": (3, 3, 2), "winding": (2, 2, 2), "two_heaters": (3, 3, 2)}  # ny, nu, degree
PEER_TIME_LIMIT = 50  # seconds; fastcan takes many minutes on the glass furnace


def _covered(model, u, y, origin):
    found = model.forecast(u[: origin + HORIZONS[-1]], y[:origin], level=LEVEL).iloc[HORIZONS - 1]
    return ((found["low"] <= y[found.index]) & (y[found.index] <= found["high"])).to_numpy()


def _coverage_table(label, hits, prefixes=("",)):
    rows = [[name, len(found), *(f"{share:.1%}" for share in np.mean(found, axis=0))] for name, found in hits.items()]
    return table([label, "Forecasts", *(f"{prefix}{steps} ahead" for prefix in prefixes for steps in HORIZONS)], rows)


def forecasts_simulated(realisations=200):
    """Default fits on 400 samples of a nonlinear plant, and five forecasts with each."""
    filters = {"white": ([1], [1]), "moving average": ([1, 0.7], [1]), "autoregressive": ([1], [1, -0.7])}
    filters |= {"on the output": ([1], [1]), "on the output, coloured": ([1], [1, -0.7])}
    hits = {kind: [] for kind in filters}
    for kind, colour in filters.items():
        for rng in map(np.random.default_rng, range(realisations)):
            u, noise, y = rng.uniform(-1, 1, 700), lfilter(*colour, 0.1 * rng.normal(size=700)), np.zeros(700)
            inside, outside = (0 * noise, noise) if "output" in kind else (noise, 0 * noise)
            for t in range(2, 700):
                y[t] = 0.7 * y[t - 1] + u[t - 2] - 0.3 * y[t - 2] * u[t - 1] + inside[t]
            model = narxsweep.fit(u[:400], (y + outside)[:400], ny=2, nu=2, degree=2)
            hits[kind] += [_covered(model, u, y + outside, origin) for origin in range(400, 650, 50)]
    return _coverage_table("Noise", hits)


def forecasts_real(origins=40):
    """Fits on the usual training records, and forecasts from origins spread over the test records."""
    hits = {}
    for name in RECORDS:
        test, models = split(name)[1], [fit_record(name, estimator)[0] for estimator in ("auto", "ensemble")]
        starts = np.linspace(max(model.max_lag for model in models) + 1, len(test) - HORIZONS[-1], origins).astype(int)
        with warnings.catch_warnings(action="ignore", category=narxsweep.DivergenceWarning):
            hits[f"`{name}`"] = [
                np.concatenate([_covered(model, test.u, test.y, origin) for model in models])
                for origin in np.unique(starts)
            ]
    return _coverage_table("Data set", hits | {"all": np.vstack(list(hits.values()))}, ("`auto`, ", "`ensemble`, "))


def coupled_outputs():
    """The test free run's RMSE over each output's standard deviation, averaged over the outputs.

    The default method also chooses the sizes, the noise models and whether to couple. The fit of a given size does
    fastcan's job: forward selection of as many terms, and then refinement of the joint free run.
    """
    fits = ["Default", "Separate", f"{TERMS_AN_OUTPUT} terms", "fastcan"]
    return table(
        ["Data set", "ny, nu, degree", "Coupled", *fits, "fastcan's time", "Default's time", f"Time for {fits[2]}"],
        [_coupled_row(name, *orders) for name, orders in COUPLED.items()],
    )


def _coupled_row(name, ny, nu, degree):
    parts = narxsweep.load_dataset(name, other_outputs=True).usual_split()
    (u, y), (test_u, test_y) = ((part.values[part.n_outputs :].T, part.outputs.T) for part in parts)
    orders = {"ny": ny, "nu": nu, "degree": degree}
    seconds, joint = time_calls(lambda: narxsweep.fit(u, y, **orders), seconds=0)
    given_size = {"algorithm": "dma", "n_terms": TERMS_AN_OUTPUT, "refine": True}
    sized_seconds, sized = time_calls(lambda: narxsweep.fit(u, y, **orders, **given_size))
    separate = [
        narxsweep.fit(u, own, **orders).simulate(test_u, tested) for own, tested in zip(y.T, test_y.T, strict=True)
    ]
    data = save_arrays(name, u=u, y=y, test_u=test_u, test_y=test_y)
    peer_result = _call(
        peers_python(), "coupled_peer", "fit_coupled", {"data": data, "time_limit": PEER_TIME_LIMIT, **orders}
    ) or {"seconds": PEER_TIME_LIMIT, "run": None}

    def error(run):
        mean = np.mean(np.sqrt(np.mean((run - test_y) ** 2, axis=0)) / test_y.std(axis=0))
        return f"{mean:.3g}" if mean < 1e3 else "diverged"

    over = "over " * (peer_result["run"] is None)
    return [
        f"`{name}`",
        f"{ny}, {nu}, {degree}",
        "yes" if joint.is_coupled else "no",
        error(joint.simulate(test_u, test_y)),
        error(np.column_stack(separate)),
        error(sized.simulate(test_u, test_y)),
        "stopped" if over else error(np.array(peer_result["run"])),
        over + duration(peer_result["seconds"]),
        *(
            f"{duration(our_result)} ({over}{ratio(peer_result['seconds'], our_result)})"
            for our_result in (seconds, sized_seconds)
        ),
    ]


def control_calls():
    """Each call at a usual size and at ten times that, in a process of its own. The two sides' answers must agree."""

    def call(function, **arguments):
        return _call(sys.executable, "control_calls", function, arguments)

    def row(operation, size, our_result, tool=None, peer_result=None):
        cells = [f"`{operation}`", size, duration(our_result["seconds"]), our_result["memory"]]
        if peer_result is None:
            return [*cells, "none", "", ""]
        if "value" in our_result and not np.isclose(our_result["value"], peer_result["value"], rtol=1e-4):
            raise RuntimeError(f"{operation} gives {our_result['value']}, but {tool} gives {peer_result['value']}.")
        named = f"{duration(peer_result['seconds'])}, {tool}"
        return [*cells, named, peer_result["memory"], ratio(peer_result["seconds"], our_result["seconds"])]

    rows = []
    for operation, n_terms in product(("from_equation", "equilibrium", "linearize"), (10, 100)):
        our_result = call("analysis", operation=operation, n_terms=n_terms)
        peer_result = (
            None if operation == "from_equation" else call("python_control", operation=operation, n_terms=n_terms)
        )
        rows.append(row(operation, f"{n_terms} terms", our_result, "python-control", peer_result))
    for length, horizon in (1000, 50), (10_000, 500):
        shared = {"data": timing_data(length), "horizon": horizon}
        our_result, peer_result = (call(side, **shared) for side in ("forecast", "statsmodels"))
        size, cubic = f"{length:,} samples, {horizon} ahead", call("forecast", degree=3, **shared)
        rows += [
            row("forecast", f"{size}, linear", our_result, "statsmodels", peer_result),
            row("forecast", f"{size}, cubic", cubic),
        ]
    for operation, length in product(("fit", "predict"), (1000, 10_000)):
        shared = {"data": timing_data(length), "ny": 2, "nu": 2, "degree": 3}
        our_result = call("regressor", operation=operation, n_terms=10, **shared)
        if operation == "fit":
            peer_result = peer("fit", tool="fastcan", n_terms=10, **shared)
        else:
            peer_result = peer("use_model", tool="fastcan", operation="free run", **shared)
        rows.append(row(f"NARXRegressor.{operation}", f"{length:,} samples", our_result, "fastcan", peer_result))
    return table(["Call", "Size", "Ours", "Memory", "Peer", "Its memory", "Ratio"], rows)
