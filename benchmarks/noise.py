"""Finding the true terms under each kind of noise, and how often the coefficients' intervals hold the truth."""

import itertools
import time
from functools import cache, partial
from unittest import mock

import numpy as np
from harness import duration, ours, peer, save_arrays, table
from systems import FIELD_ORDERS, NOISE_KINDS, noisy_systems

import narxsweep
from narxsweep.estimators.auto.screening import MAX_UNSCREENED_CANDIDATES
from narxsweep.utils.registry import get_builtin_option

UNSEEN_SEED = 7_000_000  # no setting was chosen with these realisations in view
REALISATIONS = 500
LABELS = {
    "white": "white",
    "ma": "moving average",
    "ar": "autoregressive",
    "output": "on the output",
    "spikes": "1 % spikes",
}


@cache
def _systems(kind, is_builtin):
    return list(itertools.islice(noisy_systems(kind, is_builtin, UNSEEN_SEED), REALISATIONS))


def _recovered(side, datasets, **settings):
    signals = {f"{s}{i}": getattr(d.signals, s).ravel() for i, d in enumerate(datasets) for s in "uy"}
    cases = [(FIELD_ORDERS, dataset.true_terms) for dataset in datasets]
    found = side("recover", data=save_arrays("systems", **signals), cases=cases, **settings)
    return np.mean([set(terms) == set(d.true_terms) for terms, d in zip(found["terms"], datasets, strict=True)]), found


def noise_recovery():
    rows = []
    for kind, noise_model in NOISE_KINDS.items():
        rows.append([LABELS[kind]])
        for is_builtin in True, False:
            share, found = _recovered(ours, _systems(kind, is_builtin))
            is_correct = np.mean(np.array(found["noise_models"]) == noise_model)
            rows[-1] += [f"{share:.1%}", f"{is_correct:.1%}", duration(found["seconds"])]
    return table(["Noise", "Shipped: terms", "Noise model", "A fit", "Drawn: terms", "Noise model", "A fit"], rows)


def screening():
    datasets = [d for kind in NOISE_KINDS for is_builtin in (True, False) for d in _systems(kind, is_builtin)[:20]]
    rows = []
    for label, max_unscreened in {"screened": MAX_UNSCREENED_CANDIDATES, "not screened": np.inf}.items():
        with mock.patch("narxsweep.estimators.auto.validated.MAX_UNSCREENED_CANDIDATES", max_unscreened):
            fit, start_time = partial(narxsweep.fit, None, ny=8, nu=8, degree=3), time.perf_counter()
            is_correct = [{term.name for term in fit(d.signals).terms} == set(d.true_terms) for d in datasets]
        seconds = (time.perf_counter() - start_time) / len(is_correct)
        rows.append([label, f"{np.mean(is_correct):.1%} of {len(is_correct)}", duration(seconds)])
    return table(["969 candidates", "Exactly the true terms", "A fit"], rows)


def noise_peers():
    tools = {
        "`fit`, the default": (ours, {}, 50),
        "`exchange`": (ours, {"algorithm": "exchange"}, 50),
        "FROLS with BIC and extended least squares": (peer, {"tool": "frols, extended"}, 20),
        "fastcan, refined, told the size": (peer, {"tool": "fastcan"}, 50),
        "MetaMSS": (peer, {"tool": "metamss"}, 8),
    }
    rows = []
    for label, (side, settings, count) in tools.items():
        each = [
            _recovered(side, _systems(k, True)[:count] + _systems(k, False)[:count], **settings) for k in NOISE_KINDS
        ]
        seconds = np.mean([found["seconds"] for _, found in each])
        rows.append([label, 2 * count, *(f"{share:.0%}" for share, _ in each), duration(seconds)])
    return table(["Method", "Systems", *LABELS.values(), "A fit"], rows)


def covered(equation, truth, count, fitting, **simulation):
    """The share of 95 % intervals, of process and noise coefficients, that hold their true value."""
    hits, process = [], [name for name in truth if "e(" not in name and "v(" not in name]
    for seed in range(UNSEEN_SEED, UNSEEN_SEED + count):
        signals = narxsweep.load_dataset("simulated", equation=equation, seed=seed, **simulation).signals
        model = narxsweep.fit(
            None, signals, ny=2, nu=2, degree=2, algorithm="dma", include=process, n_terms=len(process), **fitting
        )
        for part in model, model.noise_model:
            estimates = zip(map(str, part.terms), part.coefficients, part.standard_errors, strict=True)
            hits += [abs(value - truth[name]) < 1.96 * error for name, value, error in estimates if name in truth]
    return np.mean(hits)


def coverage():
    plant, truth = "0.5*y(t-1) + 0.8*u(t-2) - 0.3*y(t-2)*u(t-1)", {"y(t-1)": 0.5, "u(t-2)": 0.8, "y(t-2)*u(t-1)": -0.3}
    noise_terms = {"ma": {"e(t-1)": 0.8}, "ar": {"v(t-1)": 0.7}}
    rows = []
    for kind, noise_model in list(NOISE_KINDS.items())[:4]:
        share = covered(
            plant, truth | noise_terms.get(kind, {}), 1000, {"noise_model": noise_model}, noise=0.05, noise_kind=kind
        )
        rows.append([f"`noise_model={noise_model}`", LABELS[kind], f"{share:.1%}"])
    for pole in 0.5, 0.8, 0.9, 0.97:
        lag = f"{pole}*y(t-1) + 0.5*u(t-1)", {"y(t-1)": pole, "u(t-1)": 0.5}, 1000, {"refine": True}
        shares = [f"{covered(*lag, noise=0.05, noise_kind=kind):.1%}" for kind in ("white", "output")]
        rows.append([f"`refine=True`, a pole at {pole}", "white; on the output", "; ".join(shares)])
    return table(["Fit", "Noise", "Covered"], rows)


def function_terms():
    rows = []
    for name in "dead_zone", "saturation", "coulomb_friction":
        terms, found = get_builtin_option("dataset", name).terms, []
        for seed in range(UNSEEN_SEED, UNSEEN_SEED + 300):
            dataset = narxsweep.load_dataset(name, seed=seed)
            model = narxsweep.fit(None, dataset.signals, algorithm="exchange", **terms)
            found.append(tuple(map(str, model.terms)) == dataset.true_terms)
        rows.append([f"`{name}`", f"{np.mean(found):.1%} of {len(found)}"])
    return table(["Plant", "`exchange` finds exactly its terms"], rows)
