"""Users' searches and estimators in `fit`, and the public conformance checks."""

import numpy as np
import pytest
from estimator_plugins import ARX, CorrelationSearch, Diverging, RandomConstant, WrongLength

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.estimators.task import predict_rows
from narxsweep.utils.registry import get_builtin_option, list_builtin_names

U = np.random.default_rng(0).uniform(-1, 1, 200)
Y = 0.5 * np.roll(U, 1) + np.roll(U, 2) ** 2
ORDERS = {"ny": 1, "nu": 2, "degree": 2}


def test_fit_takes_a_search_instance():
    assert narxsweep.fit(U, Y, algorithm=CorrelationSearch(), **ORDERS).algorithm == "CorrelationSearch"


def test_fit_takes_an_estimator_instance():
    assert narxsweep.fit(U, 0.5 * np.roll(U, 1), estimator=ARX(1)).weights == pytest.approx([0, 0.5], abs=1e-12)


def test_polynomial_estimator_defaults_to_exchange():
    assert narxsweep.fit(U, Y, estimator="polynomial", **ORDERS).algorithm == "exchange"


def test_several_records_reach_an_estimator_as_lists():
    class Recorder(RandomConstant):
        def fit(self, u, y, rng):
            self.shapes = [each.shape for each in (*u, *y)]
            return self

    assert narxsweep.fit([U, U[:50]], [Y, Y[:50]], estimator=Recorder()).shapes == [(200, 1), (50, 1), (200,), (50,)]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"estimator": ARX}, "needs an instance"),
        ({"estimator": ARX(), "ny": 2}, "`ny` cannot be set on an instance"),
        ({"estimator": "atuo"}, "auto"),
        ({"algorithm": CorrelationSearch(), "n_terms": 2}, "`n_terms` cannot be set on an instance"),
        ({"algorithm": ARX()}, "needs a method search"),
    ],
)
def test_invalid_component_is_rejected(keywords, message):
    with pytest.raises(NarxsweepError, match=message):
        narxsweep.fit(U, Y, **keywords)


def test_regressors_are_the_named_terms_and_are_read_only():
    class Inspector(CorrelationSearch):
        def search(self, evaluator, rng):
            self.columns = dict(zip(evaluator.term_names, evaluator.regressors.T, strict=True))
            self.output = evaluator.output
            super().search(evaluator, rng)

    narxsweep.fit(U, Y, algorithm=(search := Inspector()), **ORDERS)
    np.testing.assert_allclose(search.columns["y(t-1)*u(t-2)"], Y[1:-1] * U[:-2])
    np.testing.assert_allclose(search.output, Y[2:])
    with pytest.raises(ValueError, match="read-only"):
        search.output[0] = 0


def test_model_with_long_lags_is_scored_on_every_row():
    model = narxsweep.Model.from_equation("0.5y(t-1) + u(t-9)")
    prediction = predict_rows(model, narxsweep.as_signals(U, Y), np.arange(2, 200))
    padded = model.simulate(np.pad(U, (7, 0), "edge"), np.pad(Y[:2], (7, 0), "edge"))[7:]
    assert prediction.predicted[2:].all()
    np.testing.assert_allclose(prediction.output, padded)


@pytest.mark.parametrize("name", list_builtin_names("algorithm"))
def test_built_in_algorithms_conform(name):
    assert narxsweep.check_algorithm(get_builtin_option("algorithm", name).component()) is None


@pytest.mark.parametrize("name", list_builtin_names("estimator"))
def test_built_in_estimators_conform(name):
    assert narxsweep.check_estimator(get_builtin_option("estimator", name).component()) is None


class UnseededSearch:
    def search(self, evaluator, rng):
        evaluator(np.random.default_rng().random((20, evaluator.n_candidates)) < 0.5)


class Unseeded(RandomConstant):
    def fit(self, u, y, rng):
        return super().fit(u, np.random.default_rng().normal(size=9), rng)


class Acausal(RandomConstant):
    def simulate(self, u, y_init):
        return np.full(len(u), u.mean())


class Mutating(RandomConstant):
    def simulate(self, u, y_init):
        u *= 2
        return u[:, 0]


def test_check_algorithm_detects_an_unseeded_search():
    with pytest.raises(NarxsweepError, match="two results for one seed"):
        narxsweep.check_algorithm(UnseededSearch())


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Unseeded(), "two models for one seed"),
        (Acausal(), "depends on later inputs"),
        (Mutating(), "modified `u`"),
        (Diverging(), "diverged"),
        (WrongLength(), "one value per row"),
    ],
)
def test_check_estimator_names_the_failed_requirement(estimator, message):
    with pytest.raises(NarxsweepError, match=message):
        narxsweep.check_estimator(estimator)
