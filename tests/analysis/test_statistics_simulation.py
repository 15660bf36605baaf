"""Coverage, false positives and power, measured on simulated studies. `pytest -s` prints each figure.

A run's latent outcome is standard normal: the sum of a data effect, a stream effect and independent noise. Half of the
data effect's variance is common to all algorithms.
"""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from in_memory_results import InMemoryResults
from scipy.special import ndtr, ndtri

from narxsweep.analysis.ranking import run_friedman_test

pytestmark = pytest.mark.slow

STUDY_COUNT = int(os.environ.get("NARXSWEEP_STUDIES", 1000))
TOLERANCE = 2.5 * (0.05 * 0.95 / STUDY_COUNT) ** 0.5  # Monte Carlo error


class Design(NamedTuple):
    """`realisations` has a count for each data set; a real record has 1. The shares are of the latent variance."""

    seeds: int
    realisations: tuple[int, ...]
    data_share: float
    criteria: int = 1
    stream_share: float = 0.0

    def __str__(self):
        data = "+".join(map(str, self.realisations)) if len(self.realisations) < 6 else f"{len(self.realisations)}x1"
        return f"{self.seeds} seeds, realisations {data}, {self.criteria} criteria, data share {self.data_share}"


DESIGNS = [
    Design(45, (1,), 0),
    Design(30, (1,), 0, criteria=4, stream_share=0.6),
    Design(10, (1, 1, 1), 0),
    Design(1, (50,), 0.6),
    Design(2, (100,), 0.6),
    Design(3, (30,), 0.4),
    Design(10, (8,), 0),
    Design(10, (8,), 0.6),
    Design(10, (20,), 0.95),
    Design(5, (10,), 0.3, criteria=3, stream_share=0.2),
    Design(6, (1,) * 5, 0.3),
    Design(4, (1,) * 12, 0.5),
    Design(1, (1,) * 24, 0.5),
    Design(5, (10, 10, 10, 1, 1), 0.3),
]


def draw_outcomes(design, seed, study_count=STUDY_COUNT):
    """Return a uniform number for each study, algorithm (two), record, criterion and seed."""
    draw, shape = np.random.default_rng(seed).normal, (study_count, 2, sum(design.realisations))
    data = draw(size=(study_count, 1, shape[2], 1, 1)) + draw(size=(*shape, 1, 1))
    share = np.full((shape[2], 1, 1), float(design.data_share))
    if max(design.realisations) > 1:  # beside simulated systems, a real record is fixed, not drawn
        share[np.repeat(design.realisations, design.realisations) == 1] = 0
    streams, noise = draw(size=(*shape, 1, design.seeds)), draw(size=(*shape, design.criteria, design.seeds))
    latent = (share / 2) ** 0.5 * data + design.stream_share**0.5 * streams
    return ndtr(latent + (1 - share - design.stream_share) ** 0.5 * noise)


def make_results(design, **columns):
    """Return such arrays as runs. Each study has its own value of the algorithm setting `study`."""
    study, algorithm, record, criterion, seed = np.indices(columns["gap"].shape).reshape(5, -1)
    data_sets = np.repeat([f"d{i}" for i in range(len(design.realisations))], design.realisations)
    keys = {"study": study, "algorithm": np.array(["a", "b"])[algorithm], "dataset": data_sets[record], "seed": seed}
    keys["dataset_seed"] = np.concatenate([np.arange(count) for count in design.realisations])[record]
    keys["criterion"] = np.array(list("pqrs"))[criterion]
    return InMemoryResults(keys | {name: values.ravel() for name, values in columns.items()}, ["study"])


def make_gaps(outcomes, rates):
    return np.maximum(outcomes - np.reshape(rates, (2, 1, 1, 1)), 0)


def get_coverage(table, column, truth):
    return ((table[f"{column}_low"] <= truth) & (truth <= table[f"{column}_high"])).mean()


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_intervals_cover_true_rate_and_difference(design):
    results = make_results(design, gap=make_gaps(draw_outcomes(design, 1), [0.8, 0.6]))
    rate = get_coverage(results.success("study").query("algorithm == 'a'"), "rate", 0.8)
    difference = get_coverage(results.compare("study", pooled=True), "difference", 0.2)
    print(f"{design}: coverage of a rate {rate:.3f}, of a difference {difference:.3f}")
    assert 0.93 - TOLERANCE <= rate <= 0.98 + TOLERANCE
    assert 0.93 - TOLERANCE <= difference <= 0.98 + TOLERANCE


def test_interval_covers_rate_when_some_realisations_always_fail():
    draw = np.random.default_rng(8).random
    fails = (draw((STUDY_COUNT, 1, 8, 1, 1)) < 0.22) | (draw((STUDY_COUNT, 1, 8, 1, 6)) < 0.06)
    table = make_results(Design(6, (8,), 0), gap=fails.astype(float)).success("study")
    assert get_coverage(table, "rate", 0.78 * 0.94) >= 0.93


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_false_positive_rate_between_identical_algorithms(design):
    outcomes = draw_outcomes(design, 3)
    results = make_results(
        design, gap=make_gaps(outcomes, [0.6, 0.6]), n_terms=np.round(8 + 2 * ndtri(outcomes)).astype(int)
    )
    for measure in ("success", "gap", "n_terms"):
        table = results.compare("study", measure=measure, pooled=True)
        false_positives = table["p"] < 0.05
        print(f"{design}: false positives by {table['scale'][0]} {false_positives.mean():.3f}")
        assert table["p"].count() == STUDY_COUNT
        assert false_positives.mean() <= 0.05 + TOLERANCE
        assert false_positives.equals((table["difference_low"] > 0) | (table["difference_high"] < 0))


@pytest.mark.parametrize("design", DESIGNS[1::3], ids=str)
def test_false_positive_rate_near_certain_success(design):
    table = make_results(design, gap=make_gaps(draw_outcomes(design, 7), [0.97, 0.97])).compare("study", pooled=True)
    assert (table["p"] < 0.05).mean() <= 0.06


@pytest.mark.parametrize("measure", ["success", "gap"])
@pytest.mark.parametrize(
    "design",
    [
        Design(30, (1,), 0),
        Design(30, (10,), 0.3),
        Design(30, (1,) * 5, 0.2),
        Design(30, (1,) * 8, 0.3),
        Design(30, (5, 5, 1, 1), 0.3),
    ],
    ids=str,
)
def test_power_does_not_fall_as_seeds_are_added(design, measure):
    gaps, powers = make_gaps(draw_outcomes(design, 4, STUDY_COUNT // 2), [0.85, 0.5]), []
    for seed_count in (1, 2, 4, 8, 15, 30):
        table = make_results(design, gap=gaps[..., :seed_count]).compare("study", measure=measure, pooled=True)
        powers.append(((table["p"] < 0.05) & (table["effect"] > 0.5)).mean())
    print(f"{design}: power by {measure} with 1, 2, 4, 8, 15 and 30 seeds", *(f"{power:.2f}" for power in powers))
    assert np.diff(powers).min() >= -TOLERANCE
    assert powers[-1] > 0.7


@pytest.mark.parametrize("design", [DESIGNS[0], DESIGNS[4], DESIGNS[5]], ids=str)
def test_running_time_interval_covers_true_time(design):
    required_evaluations = np.ceil(
        np.log(draw_outcomes(design, 2)[:, :1]) / np.log(1 - 1 / 500)
    )  # geometric, so the ERT is 500
    results = make_results(
        design,
        gap=(required_evaluations > 1000).astype(float),
        evaluations_to_best=np.minimum(required_evaluations, 1000),
    )
    coverage = get_coverage(results.running_time("study"), "ert", 500)
    print(f"{design}: coverage of the running time {coverage:.3f}")
    assert 0.93 - TOLERANCE <= coverage <= 0.98 + TOLERANCE


@pytest.mark.parametrize("data_share", [0, 0.6])
def test_second_seed_never_reduces_effective_trials(data_share):
    design = Design(2, (150,), data_share)
    gaps = make_gaps(draw_outcomes(design, 6, 200), [0.8, 0.8])
    one, two = (make_results(design, gap=gaps[..., :count]).success("study") for count in (1, 2))
    assert (two["trials"] >= one["trials"]).all()
    assert (two.eval("rate_high - rate_low") / one.eval("rate_high - rate_low")).median() < 0.9


@pytest.mark.parametrize(("blocks", "algorithms"), [(3, 3), (8, 4)])
def test_friedman_false_positive_rate(blocks, algorithms):
    losses = np.random.default_rng(5).random((STUDY_COUNT, blocks, algorithms))
    false_positives = np.mean([run_friedman_test(pd.DataFrame(study))["p"].iloc[0] < 0.05 for study in losses])
    print(f"Friedman, {blocks} blocks of {algorithms}: false positives {false_positives:.3f}")
    assert 0.01 <= false_positives <= 0.06
