"""Factors with functions, and the settings that shape the candidates."""

import itertools
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import exported
import numpy as np
import pytest

import narxsweep
from narxsweep import Model, NarxsweepError
from narxsweep.data.in_memory import as_signals
from narxsweep.optimization.prediction_error import PredictionError
from narxsweep.optimization.segments import Segments
from narxsweep.terms.candidates import TermSettings
from narxsweep.terms.functions import FUNCTIONS
from narxsweep.terms.regressors import TermArrays, build_regressor_columns

REFERENCE_FUNCTIONS = {
    "abs({})": np.abs,
    "sign({})": np.sign,
    "sqrt({})": lambda x: np.sign(x) * np.abs(x) ** 0.5,
    "tanh({})": np.tanh,
    "sin({})": np.sin,
    "cos({})": np.cos,
    "exp({})": np.exp,
    "clip({},-0.4,0.3)": lambda x: np.clip(x, -0.4, 0.3),
}
ARGUMENTS = {
    "y(t-1)": lambda y, u, t: y[t - 1],
    "y(t-1)-y(t-2)": lambda y, u, t: y[t - 1] - y[t - 2],
    "u(t)": lambda y, u, t: u[t],
    "u(t-1)-u(t-2)": lambda y, u, t: u[t - 1] - u[t - 2],
}
TERMS = {
    f.format(x): (REFERENCE_FUNCTIONS[f], ARGUMENTS[x]) for f, x in itertools.product(REFERENCE_FUNCTIONS, ARGUMENTS)
}
WEIGHTS = dict(zip(TERMS, np.random.default_rng(0).uniform(-0.08, 0.08, len(TERMS)).tolist(), strict=True))
EQUATION = "u(t-1) + " + " + ".join(f"{weight}*{name}" for name, weight in WEIGHTS.items())
U = np.random.default_rng(1).uniform(-1, 1, 150)


@pytest.fixture(scope="module")
def output():
    y = np.full(len(U), 0.25)
    for t in range(2, len(U)):
        y[t] = U[t - 1] + sum(WEIGHTS[name] * f(x(y, U, t)) for name, (f, x) in TERMS.items())
    return y


def test_every_function_is_tested():
    assert [name.partition("(")[0] for name in REFERENCE_FUNCTIONS] == list(FUNCTIONS)


def test_model_evaluation_applies_each_function(output, tmp_path):
    Model.from_equation(EQUATION).save(tmp_path / "model.json")
    model, t = narxsweep.load_model(tmp_path / "model.json"), np.arange(2, len(U))
    columns = build_regressor_columns(np.array([output, U]), TermArrays.from_products(model.products), t)
    for term, column in zip(model.terms[1:], columns[1:], strict=False):
        function, argument = TERMS[term.name]
        np.testing.assert_allclose(column, function(argument(output, U, t)), atol=1e-15)
    for predicted in model.simulate(U, 0.25), model.predict(U, output), model.predict(U, output, 4):
        np.testing.assert_allclose(predicted, output, atol=1e-13)


@pytest.mark.parametrize("run", exported.RUNNERS)
def test_exports_apply_each_function(output, run, tmp_path):
    given = np.where(np.arange(len(U)) < 2, output, 0)[:, None]
    np.testing.assert_allclose(
        run(Model.from_equation(EQUATION), U[:, None], given, tmp_path)[:, 0], output, atol=1e-13
    )


def test_free_run_jacobian_matches_finite_differences(output):
    model = Model.from_equation(EQUATION)
    error = PredictionError(
        [model], Segments.from_rows(as_signals(U, output), np.arange(2, len(U)), 2), is_free_run=True
    )
    jacobian = np.vstack(list(error.iterate_jacobian(error.run(model.parameters))))
    for column, perturbation in zip(jacobian.T, 1e-7 * np.eye(len(model.terms)), strict=False):
        below, above = (
            model.with_parameters(model.parameters + side * perturbation).simulate(U, 0.25) for side in (-1, 1)
        )
        np.testing.assert_allclose(column, (above - below)[2:] / 2e-7, atol=1e-6)


def test_new_function_needs_only_table_entry(tmp_path):
    package = Path(narxsweep.__file__).parent
    table = shutil.copytree(package, tmp_path / "narxsweep") / "terms" / "functions.py"
    entry = (
        '"atan": Function(lambda x, a, b: np.arctan(x), lambda x, a, b: 1 / (1 + x * x), '
        '"math.atan({x})", "atan({x})", "atan({x})", "arctan({x})", lambda casadi, x: casadi.atan(x)),'
    )
    table.write_text(table.read_text().replace("FUNCTIONS = {", "FUNCTIONS = {" + entry))
    script = """
import math, narxsweep
from narxsweep.terms.candidates import TermSettings
model = narxsweep.Model.from_equation("2*atan(y(t-1)) + abs(u(t-1))")
exec(model.export("python"))
assert simulate([-1, 0], [1]) == model.simulate([-1, 0], 1).tolist() == [1, math.pi / 2 + 1]
assert all("atan(" in model.export(language).replace("arc", "a") for language in ("c", "matlab", "latex", "text"))
assert len(TermSettings(ny=1, nu=1, degree=1, functions="atan").candidates(("y", "u"))) == 5
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def build_candidate_names(names=("y", "u"), n_other_outputs=0, **settings):
    found = TermSettings(constant=False, **settings).candidates(names, n_other_outputs)
    names = [found.term(column).name for column in range(len(found))]
    assert len(set(names)) == len(names)
    return set(names)


def build_product_names(factors, degree, allowed=lambda chosen: True):
    choices = (c for size in range(1, degree + 1) for c in itertools.combinations_with_replacement(factors, size))
    return {
        "*".join(factor + f"^{power}" * (power > 1) for factor, power in Counter(chosen).items())
        for chosen in filter(allowed, choices)
    }


LAGGED = ["y(t-1)", "y(t-2)", "u(t-1)", "u(t-2)"]


def test_candidate_has_at_most_one_function():
    factors = ["y(t-1)", "abs(y(t-1))", "u(t-1)", "abs(u(t-1))", "abs(u(t-1)-u(t-2))", "u(t-2)", "abs(u(t-2))"]
    assert build_candidate_names(ny=1, functions="abs") == build_product_names(
        factors, 2, lambda c: "".join(c).count("abs") < 2
    )
    assert build_candidate_names(degree=1, functions=["sign(y(t-3))"]) == {*LAGGED, "sign(y(t-3))"}


def test_additive_model_has_no_interactions():
    assert build_candidate_names(degree=3, interactions=False) == build_product_names(
        LAGGED, 3, lambda c: len(set(c)) == 1
    )
    assert build_candidate_names(nu=0, ny=1, interactions=False, functions="sin") == {
        "y(t-1)",
        "y(t-1)^2",
        "sin(y(t-1))",
    }


@pytest.mark.parametrize("degree", [[1, 3], {"u": 3}, {"Y": 1, "u": 3}])
def test_degree_applies_per_signal(degree):
    assert build_candidate_names(degree=degree) == build_product_names(LAGGED, 3, lambda c: "".join(c).count("y") <= 1)


def test_noise_appears_only_in_products():
    assert build_candidate_names(ne=2) == build_product_names([*LAGGED, "e(t-1)", "e(t-2)"], 2) - {"e(t-1)", "e(t-2)"}


def test_other_outputs_inherit_output_settings():
    factors = ["a(t-1)", "a(t-3)", "b(t-1)", "b(t-3)", "u(t)", "u(t-5)"]
    expected = build_product_names(factors, 2, lambda c: max("".join(c).count(name) for name in "ab") <= 1)
    assert build_candidate_names(("a", "b", "u"), 1, ny=[1, 3], nu=[0, 5], degree=[1, 2]) == expected
    assert build_candidate_names(("a", "b"), 1, ny=1, delay=0, degree=1) == {"a(t-1)", "b(t-1)"}


def test_other_output_at_lag_zero_is_rejected():
    with pytest.raises(NarxsweepError, match="another output at time t"):
        build_candidate_names(("a", "b"), 1, include="b(t)")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"functions": "abz"}, "Did you mean 'abs'"),
        ({"functions": "clip"}, "low and high"),
        ({"functions": "u(t-1)"}, "neither a function"),
        ({"degree": [1, 2, 3]}, "one entry for each"),
        ({"degree": {"w": 2}}, "Unknown signal"),
        ({"ny": 30, "nu": 30, "degree": 3, "functions": "abs"}, "limit is 10,000"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(NarxsweepError, match=message):
        build_candidate_names(**settings)


def test_fit_recovers_function_terms():
    truth = Model.from_equation("0.6*y(t-1) - 0.1*sign(y(t-1)-y(t-2)) + abs(u(t-2))")
    found = narxsweep.fit(
        U, truth.simulate(U, 0), ny=2, nu=2, degree=2, functions=["abs", "sign"], algorithm="exchange"
    )
    np.testing.assert_allclose(found.simulate(-U, 0), truth.simulate(-U, 0), atol=1e-9)
    assert len(found.terms) == 3
