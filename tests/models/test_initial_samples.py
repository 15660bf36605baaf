"""Exported code estimates the initial state from a long `y_init` as `simulate` does."""

import numpy as np
import pytest
from exported import run_matlab_export, run_python_export

import narxsweep

EQUATIONS = {
    "resonance": "1.98*y(t-1) - 0.99*y(t-2) + 0.01*u(t-1)",
    "nonlinear": "1.5*y(t-1) - 0.7*y(t-2) - 0.02*y(t-1)^3 + 0.2*u(t-3)",
    "output noise": "0.9*y(t-1) + u(t)\nNoise on the measured output alone, whose innovation has standard deviation 1.",
    "coupled": ["y1(t) = 0.9*y1(t-1) - 0.2*y2(t-1) + u(t-1)", "y2(t) = 0.3*y1(t-2) + 0.8*y2(t-1)"],
}


@pytest.mark.parametrize("run_export", [run_python_export, run_matlab_export])
@pytest.mark.parametrize(("n_initial", "is_random_walk"), [(40, False), (40, True), (230, False)])
@pytest.mark.parametrize("name", EQUATIONS)
def test_export_matches_simulation_from_long_history(name, n_initial, is_random_walk, run_export, tmp_path):
    text, rng = EQUATIONS[name], np.random.default_rng(0)
    model = (
        narxsweep.Model.from_equation(text) if isinstance(text, str) else narxsweep.CoupledModel.from_equations(text)
    )
    u, noise = rng.uniform(-1, 1, (300, 1)), 0.02 * rng.normal(size=(300, model.n_outputs))
    y = model.simulate(u, 0.1).reshape(noise.shape) + (noise.cumsum(axis=0) if is_random_walk else noise)
    y[n_initial - 20] = np.nan
    expected = model.simulate(u, y[:n_initial]).reshape(y.shape)
    np.testing.assert_allclose(run_export(model, u, y, tmp_path, n_initial), expected, atol=1e-10, rtol=0)
