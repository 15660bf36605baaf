"""Real-time C, the names of exported code, and LaTeX."""

import subprocess

import exported
import numpy as np
import oracles
import pytest

import narxsweep
from narxsweep import CoupledModel, Model, NarxsweepError

U, Y = oracles.noisy_system(0, 300)
MAIN = r"""
#include <math.h>
#include <stdio.h>
#include "motor.h"
#include "2-tanks.h"

int main(void)
{
    motor_state motor;
    narx_2_tanks_state tanks;
    double u = 0.0, y = 0.25, levels[NARX_2_TANKS_OUTPUTS] = {1.0, 2.0}, missing = NAN;

    motor_init(&motor, &u, &y);
    narx_2_tanks_init(&tanks, NULL, levels);
    printf("%.17g\n", MOTOR_SAMPLE_TIME);
    while (scanf("%lf", &u) == 1) {
        if (!narx_2_tanks_step(&tanks, &missing, levels))
            return 2;
        if (motor_step(&motor, &u, &y) || narx_2_tanks_step(&tanks, &u, levels))
            return 1;
        printf("%.17g %.17g %.17g\n", y, levels[0], levels[1]);
    }
    return 0;
}
"""


def test_linked_c_exports_match_simulate(tmp_path):
    exported.require_program("cc")
    motor = narxsweep.fit(U, Y, ny=2, nu=2, degree=3, algorithm="dma", scale=True, decimate=1, sample_time=0.02)
    tanks = CoupledModel.from_equations(["a(t) = a(t-1) - 0.2sqrt(a(t-1)) + |u(t)|/4", "b(t) = 0.9b(t-1) + a(t-7)/9"])
    for model, name in (motor, "motor"), (tanks, "2-tanks"):
        for suffix in "ch":
            (tmp_path / f"{name}.{suffix}").write_text(model.export(suffix, name))
    (tmp_path / "main.c").write_text(MAIN)
    subprocess.run(["cc", *exported.C_FLAGS, "-O2", "main.c", "motor.c", "2-tanks.c", "-lm"], cwd=tmp_path, check=True)
    stdin_text = " ".join(map(repr, U.tolist()))
    printed = subprocess.run([tmp_path / "a.out"], input=stdin_text, capture_output=True, text=True, check=True).stdout
    sample_time, *values = map(float, printed.split())
    expected = [m.simulate(np.pad(U, (m.max_lag, 0)), y0)[m.max_lag :] for m, y0 in ((motor, 0.25), (tanks, [1, 2]))]
    np.testing.assert_allclose(np.reshape(values, (-1, 3)), np.column_stack(expected), atol=1e-12, rtol=0)
    assert sample_time == 0.02


@pytest.mark.parametrize("run", exported.RUNNERS)
@pytest.mark.parametrize(("equation", "n_inputs"), [("1.9y(t-1) - y(t-2)", 0), ("2 + u(t)^2", 1), ("3", 0)])
def test_export_supports_models_without_inputs_or_lags(run, equation, n_inputs, tmp_path):
    model, u = Model.from_equation(equation), U[:, None][:, :n_inputs]
    np.testing.assert_allclose(run(model, u, Y[:, None], tmp_path)[:, 0], model.simulate(u, Y), atol=1e-12)


def test_matlab_function_is_named_after_file(tmp_path):
    exported.require_program("octave-cli")
    model = Model.from_equation("0.5y(t-2) + u(t-1)")
    (tmp_path / "motor.m").write_text(model.export("matlab", "motor"))
    assert exported.run_octave("disp(motor([1 1 1], 4))", tmp_path).tolist() == [4, 4, 3]


def test_matlab_export_rejects_invalid_name():
    model = Model.from_equation("0.5y(t-2) + u(t-1)")
    with pytest.raises(NarxsweepError, match="cannot call 'my-motor'"):
        model.export("matlab", "my-motor")


def test_latex_export_compiles_with_unicode_names(tmp_path):
    names = ["ΔT (°C)", "Drehmomentänderung, µN·m²", "温度", "straße_1", "x%\n\\end{align*}ж"]
    terms = " + ".join(f"{name}(t-1)^2" for name in names[:4])
    single = Model.from_equation(f"θ(t) =\n  + 0.5 sqrt(θ(t-1)) + 0.3e(t-1) + {terms}", inputs=names, sample_time=1e-5)
    coupled = CoupledModel.from_equations(["ω(t) = 0.5Ω(t-1) + 0.1e(t-1)", "Ω(t) = ω(t-1)"])
    latex = single.export("latex") + coupled.export("latex")
    assert r"\theta(t) &=" in latex and r"\text{$\Delta$T (${}^\circ$C)}" in latex and "% u_{3} is 温度" in latex
    exported.require_program("pdflatex")
    document = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n" + latex + "\\end{document}"
    (tmp_path / "page.tex").write_text(document, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
