"""Randomly drawn stable systems, and certifiable problems cut from real data."""

import itertools
from functools import cache

import numpy as np
from harness import get_scratch_directory, load_signals, save_arrays

import narxsweep
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.terms.candidates import TermSettings

EIGHT_SYSTEMS = {
    "dma_model1": {"ny": 1, "nu": 2, "degree": 3},
    "dma_model2": {"ny": 2, "nu": 3, "degree": 2},
    "dma_model3": {"ny": 2, "nu": 2, "degree": 3},
    **{name: {"ny": 4, "nu": 4, "degree": 3} for name in ("s1", "s2", "s3", "s4", "s6")},
}
REAL = ["gas_furnace", "motor_generator", "cascaded_tanks", "buck_converter", "hair_dryer", "silverbox"]
CLEAR_T_RATIO = 10  # a term is clearly above the noise when its coefficient is this many standard errors


def drawn_system(rng, terms):
    """The settings of a simulated system with three to eight of the candidates, on a white or a low-pass input."""
    candidates = terms.candidates(("y", "u"))
    degrees = np.array([len(product) for product in candidates.products])
    probabilities = 1 / np.bincount(degrees)[degrees] / np.where(degrees, 1, 4)  # each degree is about as likely
    while True:
        columns = np.sort(
            rng.choice(len(degrees), rng.integers(3, 9), replace=False, p=probabilities / probabilities.sum())
        )
        weights = rng.uniform(0.1, 0.9, len(columns)) * rng.choice([-1, 1], len(columns))
        if any(all(factor.signal for factor in candidates.products[c]) and degrees[c] for c in columns):
            break  # something drives it
    shape = str(rng.choice(["uniform", "normal"]))
    return {
        "equation": "".join(f"{w:+.3f}*{candidates.term(c)}" for w, c in zip(weights, columns, strict=True)),
        "length": int(rng.choice([300, 500, 1000])),
        "input_shape": shape,
        "input_scale": 1.0 if shape == "uniform" else 0.4,
        "input_pole": float(rng.choice([0, 0, 0.6, 0.9])),
        "noise": float(rng.choice([0.003, 0.01, 0.03, 0.1])),
        "seed": int(rng.integers(2**31)),
    }


def drawn_systems(seed, orders=((2, 2, 3), (3, 3, 2), (4, 4, 2), (3, 3, 3), (4, 4, 3))):
    """An endless supply of (data set, orders, whether every term is clear)."""
    rng = np.random.default_rng(seed)
    while True:
        ny, nu, degree = orders[rng.integers(len(orders))]
        terms = TermSettings(ny=ny, nu=nu, degree=degree)
        try:
            dataset = narxsweep.load_dataset("simulated", **drawn_system(rng, terms))
        except narxsweep.NarxsweepError:
            continue
        if np.abs(dataset.signals.y).max() < 10:
            design = Design.from_dataset(dataset, terms, Preprocessing())
            solution = design.solve(
                [j for j in range(len(design.candidates)) if str(design.candidates.term(j)) in dataset.true_terms]
            )
            clear = bool((np.abs(solution.coefficients) > CLEAR_T_RATIO * solution.standard_errors).all())
            yield dataset, {"ny": ny, "nu": nu, "degree": degree}, clear


def real_problems(seed):
    """An endless supply of (u, y, settings of fit) with 15 to 36 candidates, from stretches of the real data sets."""
    rng = np.random.default_rng(seed)
    records = [narxsweep.load_dataset(name).signals for name in REAL]
    orders = [(2, 2, 2), (3, 2, 2), (3, 3, 2), (2, 4, 2), (4, 3, 2), (3, 4, 2), (2, 2, 3), (2, 1, 3)]
    for signals in itertools.cycle(records):
        length = min(len(signals), int(rng.choice([200, 300, 500, 1000])))
        start = rng.integers(len(signals) - length + 1)
        ny, nu, degree = orders[rng.integers(len(orders))]
        settings = {"ny": ny, "nu": nu, "degree": degree, "delay": int(rng.integers(1, 3))}
        settings |= {"criterion": str(rng.choice(["aic", "bic", "ebic"])), "scale": bool(rng.random() < 0.25)}
        yield signals.u[start : start + length], signals.y[start : start + length], settings


@cache
def timing_data(length):
    """An .npz file of a system that no default was chosen on."""
    equation = "0.4*y(t-1) - 0.3*y(t-2) + 0.6*u(t-1) + 0.2*y(t-1)*u(t-2) - 0.3*u(t-1)*u(t-2)^2 + 0.1*u(t-2)^2"
    signals = narxsweep.load_dataset(
        "simulated", equation=equation, length=length, output_noise=0.02, seed=length
    ).signals
    return save_arrays(f"timing{length}", u=signals.u[:, 0], y=signals.y)


@cache
def timing_file(length):
    """The same as comma-separated text, with a time column."""
    u, y = load_signals(timing_data(length))
    columns = np.column_stack([np.arange(length) / 100, u, y])
    np.savetxt(
        path := get_scratch_directory() / f"rig{length}.csv", columns, "%.9g", ",", header="time,u,y", comments=""
    )
    return path


NOISE_KINDS = {"white": "white", "ma": "arma", "ar": "arma", "output": "output", "spikes": "white"}  # and their models
FIELD_ORDERS = {"ny": 4, "nu": 4, "degree": 3}  # 165 candidates


def noisy_systems(kind, is_builtin, seed):
    """An endless supply of data sets of 500 samples under one kind of noise, in which every true term is clear.

    They are the eight built-in systems in turn, or drawn ones. Output noise is 5 % of the output's standard deviation.
    A term is clear by its standard error under the true noise model, with any spikes left out.
    """
    rng = np.random.default_rng([seed, list(NOISE_KINDS).index(kind)])
    for name in itertools.cycle(EIGHT_SYSTEMS):
        name, settings = (name, {}) if is_builtin else ("simulated", drawn_system(rng, TermSettings(**FIELD_ORDERS)))
        settings |= {"length": 500, "seed": int(rng.integers(2**31))} | ({"snr_db": 26} if kind == "output" else {})
        try:
            dataset = narxsweep.load_dataset(name, noise_kind=kind, **settings)
            clean = narxsweep.load_dataset(name, **settings) if kind == "spikes" else dataset
            true = {"include": dataset.true_terms, "n_terms": len(dataset.true_terms), "algorithm": "dma"}
            model = narxsweep.fit(None, clean.signals, noise_model=NOISE_KINDS[kind], **true, **FIELD_ORDERS)
        except narxsweep.NarxsweepError:
            continue
        is_bounded = is_builtin or np.abs(clean.signals.y).max() < 10
        if is_bounded and (np.abs(model.coefficients) > CLEAR_T_RATIO * model.standard_errors).all():
            yield dataset
