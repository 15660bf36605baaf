"""What each stage of the default method adds, on training rows alone and on simulated plants."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import get_args

import numpy as np
import rigs
from harness import table
from records import RECORDS, baseline_rmse, free_run_rmse, geometric_mean, split
from systems import NOISE_KINDS, drawn_systems, noisy_systems

import narxsweep
from narxsweep.estimators.auto.settings import Stage
from narxsweep.estimators.auto.stability import find_unstable_input

OTHER_OUTPUTS = [
    *(("glass_furnace", 2), ("glass_furnace", 4), ("winding", 1), ("power_plant", 1), ("power_plant", 2)),
    *(("flexible_structure", 9), ("cstr", 1), ("two_heaters", 1), ("uppsala_tanks", 0)),
]


def ablation():
    """Each row switches one stage off, as `estimator.skip` does in a sweep."""
    groups = [
        list(map(_add_baseline, pairs)) for pairs in (_training_splits(), chain(rigs.records(), rigs.drawn_records()))
    ]
    known = _known_plants()
    narxsweep.fit(*known[0][:2])  # loads the kernels
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        rows = list(pool.map(partial(_compute_row, groups, known), [None, *get_args(Stage)]))
    counts = [f"{len(groups[0])} splits", f"{len(groups[1])} rigs"]
    return table(["Without", *counts, "Over 1.25", "Diverged", "Unstable", "Terms", f"Exact, of {len(known)}"], rows)


def _training_splits():
    """The first and the last 70 % of each record's training rows, up to 4,000, and the rest to judge by."""
    for name, settings in [(name, {}) for name in RECORDS] + [(name, {"output": n}) for name, n in OTHER_OUTPUTS]:
        train = split(name, **settings)[0]
        n = len(train) if name == "emps" else min(len(train), 4000)
        for parts in ((0, 7), (7, 10)), ((3, 10), (0, 3)):
            yield tuple(train.between(n * start // 10, n * stop // 10) for start, stop in parts)


def _known_plants():
    """Inputs, outputs and true terms: polynomials under each kind of noise, some with weak terms, and linear plants."""
    clear = [dataset for kind in NOISE_KINDS for dataset in islice(noisy_systems(kind, False, 15), 4)]
    weak = islice((dataset for dataset, _, is_clear in drawn_systems(15) if not is_clear), 20)
    polynomials = [(d.signals.u, d.signals.y, set(d.true_terms)) for d in chain(clear, weak)]
    return [*polynomials, *islice(rigs.linear_plants(), 20)]


def _add_baseline(pair):
    """A linear model of a plant that integrates may be unstable, and then the output's mean is the one to beat."""
    train, test = pair
    window = min(50, len(test) // 4)
    return (
        train,
        test,
        window,
        min(baseline_rmse(train, test, window), np.sqrt(np.mean((test.y - train.y.mean()) ** 2))),
    )


def _compute_row(groups, known, stage):
    ratios, sizes, n_unstable = [[] for _ in groups], [], 0
    fit = partial(narxsweep.fit, skip=stage, progress=False)
    for group, group_ratios in zip(groups, ratios, strict=True):
        for train, test, window, baseline in group:
            model = fit(train.u, train.y)
            group_ratios.append(free_run_rmse(model, test, window) / baseline)
            sizes.append(len(model.terms))
            n_unstable += find_unstable_input(model, train) is not None
    n_exact = sum({term.name for term in fit(u, y).terms} == terms for u, y, terms in known)
    all_ratios, means = np.concatenate(ratios), [f"{geometric_mean(each):.3f}" for each in ratios]
    failures = int((all_ratios > 1.25).sum()), int(np.isinf(all_ratios).sum()), n_unstable
    return [f"`{stage}`" if stage else "nothing", *means, *failures, f"{np.mean(sizes):.1f}", n_exact]
