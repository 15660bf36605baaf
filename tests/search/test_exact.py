import decimal
import itertools
import re
from fractions import Fraction

import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep.search.algorithms import exact
from narxsweep.search.algorithms.exact import proof

KINDS = ["plain", "two levels", "three levels", "offset", "smooth", "exact", "short", "pure noise"]
CRITERIA = ["aic", "aicc", "bic", "ebic", "fpe", "sse"]


def drawn_problem(kind, seed):
    """Return random signals, and orders that give 9 or 10 candidates."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n = int(rng.integers(8, 13) if kind == "short" else rng.integers(25, 120))
    u = {"two levels": 5.0 * rng.integers(2, size=n), "three levels": rng.integers(3, size=n) - 0.5}.get(kind)
    u = np.cumsum(np.cumsum(rng.normal(size=n))) / n if kind == "smooth" else rng.uniform(-1, 1, n) if u is None else u
    y, (a, b, c), noise = np.zeros(n), rng.uniform(-0.5, 0.5, 3), 10 ** rng.uniform(-4, 0) * (kind != "exact")
    for t in range(2, n):
        y[t] = a * y[t - 1] + b * u[t - 1] + c * u[t - 1] ** 2 + noise * rng.normal()
    y = rng.normal(size=n) if kind == "pure noise" else y
    ny, nu, degree = [(2, 1, 2), (1, 2, 2), (1, 1, 3)][seed % 3]
    shift = 30 * (kind == "offset")
    return u + shift * u.std(), y + shift * y.std(), {"ny": ny, "nu": nu, "degree": degree, "constant": seed % 4 > 0}


@pytest.fixture(params=["good incumbent", "no incumbent", "splits only"])
def proof_strategy(request, monkeypatch):
    """Run the proof without an incumbent too, since a good incumbent could hide excessive pruning."""
    if request.param != "good incumbent":
        monkeypatch.setattr(exact, "run_exchange", lambda *_: None)
    if request.param == "splits only":
        monkeypatch.setattr(proof, "MAX_TREE_TERMS", 0)


_ENUMERATED = {}


def enumerated(kind, seed):
    if (kind, seed) not in _ENUMERATED:
        u, y, orders = drawn_problem(kind, seed)
        _, matrix, target = oracles.regressors(u, y, **orders)
        n, width = matrix.shape
        min_sse = oracles.least_sse_by_size(matrix, target, width if width <= 0.8 * n else n // 2)
        _ENUMERATED[kind, seed] = {k: max(error, 1e-24 * (target @ target)) for k, error in min_sse.items()}, n, width
    return _ENUMERATED[kind, seed]


@pytest.mark.parametrize("kind", KINDS)
def test_certified_result_matches_enumerated_optimum(kind, proof_strategy):
    for seed in range(36):
        u, y, orders = drawn_problem(kind, seed)
        min_sse, n, width = enumerated(kind, seed)
        criterion, max_size = CRITERIA[seed // 3 % 6], [None, None, 3][seed // 2 % 3]
        model = narxsweep.fit(u, y, algorithm="exact", criterion=criterion, max_terms=max_size, **orders)
        scores = {
            k: oracles.score(criterion, error, k, n, width) for k, error in min_sse.items() if k <= (max_size or k)
        }
        assert model.certified, seed
        assert model.score == pytest.approx(min(scores.values()), rel=1e-7, abs=0), seed
        assert (
            len(model.terms) == next(k for k, s in scores.items() if s == pytest.approx(model.score, rel=1e-7, abs=0))
            or criterion == "sse"
        )


@pytest.mark.parametrize("kind", KINDS)
def test_exhausted_budget_gives_valid_lower_bound(kind, proof_strategy):
    n_uncertified = 0
    for seed, nodes in itertools.product(range(9), [1, 640, 2000]):
        u, y, orders = drawn_problem(kind, seed)
        min_sse, n, width = enumerated(kind, seed)
        optimum = min(oracles.score("bic", error, k, n, width) for k, error in min_sse.items())
        model = narxsweep.fit(u, y, algorithm="exact", criterion="bic", max_nodes=nodes, **orders)
        assert model.lower_bound <= optimum + 1e-6 <= model.score + 2e-6
        assert not model.certified or model.score == pytest.approx(optimum)
        n_uncertified += not model.certified
    assert n_uncertified


def enumerate_fits(seed):
    """Return a drawn problem's term names, its matrix, and every subset's columns, coefficients and SSE."""
    u, y, orders = drawn_problem("plain", seed)
    names, matrix, target = oracles.regressors(u, y, **orders)
    subsets = [list(s) for k in range(1, len(names) + 1) for s in itertools.combinations(range(len(names)), k)]
    fits = [(subset, *np.linalg.lstsq(matrix[:, subset], target)[:2]) for subset in subsets]
    return names, matrix, fits


def fit_certified(seed, **settings):
    u, y, orders = drawn_problem("plain", seed)
    model = narxsweep.fit(u, y, algorithm="exact", **orders, **settings)
    assert model.certified
    return model


@pytest.mark.parametrize("seed", range(6))
def test_penalty_criterion_optimum_is_certified(seed, proof_strategy):
    _, _, fits = enumerate_fits(seed)
    assert fit_certified(seed, criterion="penalty").score == pytest.approx(
        min(e[0] + np.log1p((abs(c) < 0.1).sum()) for _, c, e in fits)
    )


@pytest.mark.parametrize("seed", range(6))
def test_fixed_size_optimum_is_certified(seed, proof_strategy):
    _, _, fits = enumerate_fits(seed)
    assert fit_certified(seed, n_terms=4).sse == pytest.approx(min(e[0] for subset, _, e in fits if len(subset) == 4))


@pytest.mark.parametrize("seed", range(6))
def test_optimum_with_forced_term_is_certified(seed, proof_strategy):
    names, matrix, fits = enumerate_fits(seed)
    forced = min(oracles.score("aic", e[0], len(s), *matrix.shape) for s, _, e in fits if len(names) - 1 in s)
    assert fit_certified(seed, criterion="aic", include=names[-1]).score == pytest.approx(forced)


def test_ties_prefer_lower_index():
    u, y = oracles.noisy_system(0)
    model = narxsweep.fit(5.0 * (u > 0), y, ny=2, nu=2, degree=3, algorithm="exact", criterion="ebic")
    assert model.certified and "u(t-2)" in map(str, model.terms)


def test_rounding_error_prevents_certification():
    u, y = oracles.noisy_system(0, noise=1e-11)
    model = narxsweep.fit(u, y, ny=2, nu=2, degree=2, algorithm="exact")
    assert not model.certified and "rounding" in model.notes[-1] and model.lower_bound < model.score


@pytest.mark.slow
@pytest.mark.parametrize(
    ("orders", "optimum", "size"),
    [
        ((3, 3, 2), 18.88578691, 12),
        ((2, 2, 3), 20.92922360, 10),
        ((4, 3, 2), 18.28916905, 15),
        ((4, 4, 2), 18.01846246, 16),
    ],
)
def test_gas_furnace_optima_match_known_values(gas_furnace, orders, optimum, size):
    keywords = dict(zip(["ny", "nu", "degree"], orders, strict=True))
    model = narxsweep.fit(gas_furnace.u, gas_furnace.y, algorithm="exact", criterion="bic", **keywords)
    assert model.certified and len(model.terms) == size
    assert model.sse * model.n_rows ** (size / model.n_rows) == pytest.approx(optimum, rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_exchange_reaches_optimum(kind):
    for seed in range(36):
        u, y, orders = drawn_problem(kind, seed)
        min_sse, n, width = enumerated(kind, seed)
        optimum = min(oracles.score("bic", error, k, n, width) for k, error in min_sse.items())
        assert narxsweep.fit(u, y, algorithm="exchange", criterion="bic", **orders).score == pytest.approx(optimum)


class LinearPenalty(narxsweep.Criterion):
    def __init__(self, slope, intercept=0.0):
        self.slope, self.intercept = slope, intercept

    def penalty(self, k, n, n_candidates):
        return self.intercept + self.slope * k


def fit_in_extended_precision(u, y, orders):
    """Fit every independent subset from exact products and 150-digit normal equations, for SSE and coefficients."""
    exact_u, exact_y = (np.array([Fraction(value) for value in signal]) for signal in (u, y))
    names, _, _ = oracles.regressors(u, y, **orders)
    lag = max(orders["ny"], orders["nu"])
    variables = {
        f"{name}(t-{k})": x[lag - k : len(x) - k]
        for name, x in (("y", exact_y), ("u", exact_u))
        for k in range(1, lag + 1)
    }
    columns = [
        eval(re.sub(r"\w\(t-\d\)", lambda m: f"v['{m[0]}']", name).replace("^", "**"), {"v": variables})
        + 0 * exact_y[lag:]
        for name in names
    ]
    table = np.array([*columns, exact_y[lag:]])
    with decimal.localcontext(prec=150):
        gram = np.vectorize(lambda value: decimal.Decimal(value.numerator) / value.denominator)(table @ table.T)
        fits = {}
        for subset in (s for k in range(1, len(names) + 1) for s in itertools.combinations(range(len(names)), k)):
            swept = gram[np.ix_([*subset, -1], [*subset, -1])]
            for i in range(len(subset)):
                pivot_row = swept[i] / swept[i, i]
                swept = swept - np.outer(swept[:, i], pivot_row)
                swept[i] = pivot_row
            fits[tuple(names[j] for j in subset)] = float(swept[-1, -1]), swept[:-1, -1].astype(float)
    return names, len(y) - lag, fits


@pytest.mark.parametrize("offset", [0, 30, 1e3, 1e5, 1e7, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_certificate_holds_in_extended_precision(seed, offset):
    rng = np.random.default_rng(seed)
    u, y = oracles.noisy_system(seed, int(rng.integers(12, 40)), noise=10 ** rng.uniform(-3, -1))
    u, y, orders = (
        u + offset * (seed != 1),
        y + offset,
        {"ny": 1, "nu": 1 + seed % 2, "degree": 2, "constant": seed != 1},
    )
    names, n, fits = fit_in_extended_precision(u, y, orders)
    max_size = len(names) if len(names) <= 0.8 * n else n // 2
    scores = {name: lambda e, c, name=name: oracles.score(name, e, len(c), n, len(names)) for name in CRITERIA}
    scores["penalty"] = lambda e, c: e + np.log1p((abs(c) < 0.1).sum())
    for linear in LinearPenalty(1e6), LinearPenalty(300 * n), LinearPenalty(2, -1e7):
        scores[linear] = lambda e, c, linear=linear: n * np.log(e / n) + linear.penalty(len(c), n, 0)
    sizes = [{}, {"n_terms": 3}, {"max_terms": 2}]
    for (criterion, score), size, include in itertools.product(scores.items(), sizes, [[], names[-1:]]):
        model = narxsweep.fit(u, y, algorithm="exact", criterion=criterion, include=include, **orders, **size)
        min_size, size_limit = size.get("n_terms", 1), size.get("n_terms", size.get("max_terms", max_size))
        allowed = {s: score(*fit) for s, fit in fits.items() if min_size <= len(s) <= size_limit and {*include} <= {*s}}
        optimum, case = min(allowed.values()), (criterion, size, include)
        tolerance = 2e-6 * (abs(optimum) if criterion in ("fpe", "sse", "penalty") else n)
        assert model.certified or offset > 30, case
        assert model.lower_bound is None or model.lower_bound <= optimum + tolerance, case
        if model.certified:
            assert allowed[tuple(map(str, model.terms))] <= optimum + tolerance, case
            assert model.score == pytest.approx(optimum, abs=tolerance), case


def test_steep_penalty_selects_one_term():
    signals = narxsweep.load_dataset("dma_model1").signals
    for settings in {"gamma": 3e4}, {"criterion": LinearPenalty(1e6)}:
        model = narxsweep.fit(None, signals, ny=2, nu=2, degree=2, algorithm="exact", **settings)
        assert len(model.terms) == 1 and model.certified


def test_small_step_on_large_offset_is_not_certified():
    u = np.array([0, 0, 1, 1, 1, 1, 1.0])
    y = 1e9 + np.array([0, 0.001, 0, 0.5, 0.751, 0.874, 0.938])
    assert not narxsweep.fit(u, y, ny=1, nu=1, degree=1, algorithm="exact").certified


@pytest.mark.parametrize("limit", ["max_terms", "n_terms"])
def test_small_model_among_many_candidates_is_proved_in_few_nodes(limit):
    u, y = np.random.default_rng(0).normal(size=(2, 150))  # no term stands out, so deleting terms bounds nothing
    _, matrix, target = oracles.regressors(u, y, 3, 3, 3)
    model = narxsweep.fit(u, y, ny=3, nu=3, degree=3, algorithm="exact", criterion="sse", max_nodes=10**5, **{limit: 3})
    triples = np.array(list(itertools.combinations(range(84), 3)))
    products, overlaps = (matrix.T @ matrix)[triples[:, :, None], triples[:, None]], (target @ matrix)[triples]
    explained = (overlaps * np.linalg.solve(products, overlaps[..., None])[..., 0]).sum(axis=1)
    assert model.certified
    assert model.sse == pytest.approx(target @ target - explained.max(), rel=1e-9)
