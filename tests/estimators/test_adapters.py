"""Each adapter gives what its library gives when it is called directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import narxsweep

pytestmark = pytest.mark.filterwarnings("ignore:::sysidentpy")
SIGNALS = narxsweep.load_dataset("simulated", equation="0.5*y(t-1) + u1(t-2) + 0.3*u1(t-1)*u2(t-1)", length=300).signals
U, Y = SIGNALS.u, SIGNALS.y


@pytest.mark.parametrize(("name", "settings"), [("FROLS", {"info_criteria": "bic"}), ("AOLS", {"k": 3})])
def test_sysidentpy_adapter_equals_library(name, settings):
    from sysidentpy import basis_function, model_structure_selection, parameter_estimation

    parts = {"basis_function": basis_function.Polynomial(2), "estimator": parameter_estimation.LeastSquares()}
    direct = getattr(model_structure_selection, name)(ylag=2, xlag=[[1, 2], [1, 2]], **parts, **settings)
    expected = direct.fit(X=U, y=Y[:, None]).predict(X=U, y=Y[:2, None]).ravel()
    model = narxsweep.fit(U, Y, estimator=f"sysidentpy.{name}", **settings)
    assert_allclose(model.simulate(U, Y[:2]), expected, atol=1e-12)


def test_fastcan_adapter_equals_library():
    from fastcan.narx import make_narx

    expected = make_narx(U, Y, 4, max_delay=2, poly_degree=2, verbose=0).fit(U, Y).predict(U, y_init=Y[:2])
    assert_allclose(
        narxsweep.fit(U, Y, estimator="fastcan.NARX", n_terms_to_select=4).simulate(U, Y[:2]), expected, atol=1e-12
    )


def test_sklearn_adapter_equals_library():
    from sklearn.kernel_ridge import KernelRidge

    u, y = (U - U.mean(axis=0)) / U.std(axis=0), (Y - Y.mean()) / Y.std()
    direct, expected = KernelRidge(kernel="rbf", alpha=0.1).fit(np.column_stack([y[:-1], u[:-1]]), y[1:]), [y[0]]
    for row in u[:19]:
        expected.append(direct.predict([[expected[-1], *row]])[0])
    model = narxsweep.fit(U, Y, estimator="sklearn.kernel_ridge.KernelRidge", ny=1, nu=1, kernel="rbf", alpha=0.1)
    assert_allclose(model.simulate(U[:20], Y[:1]), np.array(expected) * Y.std() + Y.mean(), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "message"),
    [("sysidentpy.FROLZ", "FROLS"), ("fastcan.Other", "NARX"), ("sklearn.cluster.KMeans", "not a regressor")],
)
def test_unknown_class_is_refused(name, message):
    with pytest.raises(narxsweep.NarxsweepError, match=message):
        narxsweep.fit(U, Y, estimator=name)


def test_sweep_compares_libraries_and_built_in_families(in_tmp):
    overrides = [
        "dataset=s2",
        "preprocessing.split=block",
        "estimator=linear,state_space,sysidentpy.FROLS,fastcan.NARX,sklearn.linear_model.Ridge",
        "estimator.n_states=1,2",
        "estimator.n_hidden_units=0",
        "estimator.FROLS.degree=3",
        "estimator.FROLS.info_criteria=bic",
        "estimator.alpha=0.1",
        "executor=local",
    ]
    results = narxsweep.run_sweep("basic", overrides)
    runs = results.runs.set_index("estimator")
    assert (runs.status == "ok").all() and len(runs) == 6 and runs.task_id.nunique() == 1
    assert runs.recovered["FROLS"] and runs.mse_free_run_test.idxmin() == "FROLS"
    assert isinstance(results.model(runs.run_id["state_space"].iloc[0]), narxsweep.StateSpaceModel)
    assert "sysidentpy 0." in "".join(path.read_text() for path in in_tmp.rglob("*.json"))
