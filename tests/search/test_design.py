import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import narxsweep
from narxsweep import Dataset, NarxsweepError, as_signals
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.terms.candidates import TermSettings
from narxsweep.terms.parser import parse_term
from narxsweep.terms.regressors import build_regressor_columns


def make_design(u, y, preprocessing=None, **terms):
    return Design.from_dataset(Dataset(as_signals(u, y)), TermSettings(**terms), preprocessing or Preprocessing())


def list_term_names(candidates):
    return [candidates.term(i).name for i in range(len(candidates))]


@given(st.integers(0, 3), st.integers(1, 3), st.integers(1, 3), st.booleans(), st.integers(0, 3))
def test_regressor_matrix_matches_definition(ny, nu, degree, constant, delay):
    u, y = oracles.noisy_system(0, 40)
    design = make_design(u, y, ny=ny, nu=nu, degree=degree, constant=constant, delay=delay)
    names, matrix, target = oracles.regressors(u, y, ny, nu, degree, constant, delay)
    assert list_term_names(design.candidates) == names
    assert [parse_term(name, ("y", "u")).name for name in names] == names
    columns = build_regressor_columns(design.values, design.candidates.arrays, design.train)
    np.testing.assert_allclose(columns.T, np.column_stack([matrix, target]), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "orders", "chromosome"),
    [
        ("dma_model1", (1, 2, 3), "01010100000000001000"),
        ("dma_model2", (2, 3, 2), "010101001001000000001"),
        ("dma_model3", (2, 2, 3), "10010001100100001010001001000001000"),
    ],
)
def test_term_order_matches_published_chromosomes(name, orders, chromosome):
    true_terms = narxsweep.load_dataset(name).true_terms
    names = list_term_names(TermSettings(*orders).candidates(("y", "u")))
    assert "".join("01"[name in true_terms] for name in names) == chromosome


def test_lag_settings_apply_per_input():
    terms = TermSettings(ny=[1, 4], nu=[2, [0, 7]], delay=[3, 1], degree=1, constant=False)
    assert list_term_names(terms.candidates(("y", "a", "b"))) == [
        "y(t-1)",
        "y(t-4)",
        "a(t-3)",
        "a(t-4)",
        "b(t)",
        "b(t-7)",
    ]


def test_rows_are_lagged_before_they_are_split():
    u, y = oracles.noisy_system(0, 23)
    block, interleaved = (make_design(u, y, Preprocessing(split=split)) for split in ("block", "interleaved"))
    assert (block.train.tolist(), block.test.tolist()) == (list(range(2, 13)), list(range(13, 23)))
    assert (interleaved.train.tolist(), interleaved.test.tolist()) == (list(range(2, 23, 2)), list(range(3, 23, 2)))


def test_scaler_uses_only_training_samples():
    u, y = oracles.noisy_system(0, 22)
    u[11:], y[12:] = 50, -50  # the last training row predicts sample 11 from inputs up to sample 10
    design = make_design(u, y, Preprocessing(scale=True, split="block"))
    for scaled in (design.values[0, :12], design.values[1, :11]):
        np.testing.assert_allclose([scaled.min(), scaled.max()], [-1, 1])


def test_gap_drops_only_affected_rows():
    u, y = oracles.noisy_system(0, 40)
    u[10], y[20] = np.nan, np.nan
    design = make_design(u, y, ny=[1, 3], nu=[2])
    assert sorted(set(range(3, 40)) - set(design.train)) == [12, 20, 21, 23]
    assert design.dropped == 4


def test_no_lag_crosses_between_records():
    (u1, y1), (u2, y2) = oracles.noisy_system(1, 10), oracles.noisy_system(2, 12)
    assert make_design([u1, u2], [y1, y2]).train.tolist() == [*range(2, 10), *range(12, 22)]


def test_resample_is_reproducible():
    rows = np.arange(100)
    first, again, other = (Preprocessing(resample=n, block_length=10).split_rows(rows, False)[0] for n in (0, 0, 1))
    assert len(first) == 100 and np.array_equal(first, again) and not np.array_equal(first, other)


def test_resample_consists_of_blocks():
    first = Preprocessing(resample=0, block_length=10).split_rows(np.arange(100), False)[0]
    assert np.isin((first + 1) % 100, first).mean() >= 0.9


U, Y = oracles.noisy_system(0, 50)


@pytest.mark.parametrize(
    ("u", "y", "settings", "cause"),
    [
        (U[:-1], Y, {}, "u has 49 samples and y has 50"),
        (U * 0 + 2, Y, {}, "'u' is constant"),
        (U, Y * np.nan, {}, "'y' has no values"),
        (U[:7], Y[:7], {}, "too short for its lags"),
        (U, np.where(np.arange(50) == 9, np.inf, Y), {}, "infinite at sample 9"),
        (["a"] * 50, Y, {}, "only numbers"),
        (U, Y, {"ny": 500, "nu": 500, "degree": 9}, "the limit is 10,000"),
        (U, Y, {"degree": 0}, "terms.degree=0"),
        (U, Y, {"ny": [0, 1]}, "lag 0"),
        (U, Y, {"include": "y(t)"}, "output at time t"),
        (U, Y, {"include": "x(t-1)"}, "not a term"),
        (U, Y, {"exclude": "y(t-9)"}, "not a candidate"),
        (np.sign(U), Y, {"include": ["1", "u(t-1)^2"]}, "adds nothing"),
        (U, Y, {"n_terms": 16}, "at most 15 terms"),
        (U, Y, {"algorithm": "dmx"}, "Did you mean 'dma'"),
        (U, Y, {"algorithm": "abc", "swarmsize": 10}, "Did you mean 'swarm_size'"),
        (U * 1e100, Y, {}, "change its units"),
    ],
)
def test_invalid_input_error_names_cause(u, y, settings, cause):
    with pytest.raises(NarxsweepError, match=cause):
        narxsweep.fit(u, y, **{"ny": 2, "nu": 2, "degree": 2} | settings)
