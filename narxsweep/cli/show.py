"""`narxsweep show`."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from narxsweep.cli.console import print_line, print_table, report_compilation
from narxsweep.cli.files import check_figure_suffix, check_output_paths, render_figure
from narxsweep.diagnostics.equilibria import describe_inputs, find_equilibria
from narxsweep.diagnostics.linearization import Linearization
from narxsweep.errors import NarxsweepError
from narxsweep.models.arguments import parse_levels
from narxsweep.models.base import CURVE_POINTS, BaseModel
from narxsweep.models.loading import load_model
from narxsweep.utils.arrays import Floats
from narxsweep.utils.generated_files import write_generated_files
from narxsweep.utils.text import format_count

if TYPE_CHECKING:
    import pandas as pd

PRINTED_POINTS = 7
MAX_LINEARIZATIONS = 4


def execute_show(path: Path, at: list[str], plot: Path | None) -> None:
    check_figure_suffix(plot)
    check_output_paths([plot], [path])
    model = load_model(path)
    inputs = _parse_operating_point(model, at)
    print_line(model)
    with report_compilation():
        points = _report_equilibria(model, inputs)
    for curve in _compute_static_curves(model, inputs, PRINTED_POINTS):
        curve = curve[
            ~_detect_spurious_equilibria(model, curve.iloc[:, 1:-1].to_numpy(), curve.iloc[:, -1].to_numpy(bool))
        ]
        print_line(f"\nStatic curve over {curve.columns[0]}{', with the other inputs as above' * (len(inputs) > 1)}:")
        rows = [[*(f"{x:.6g}" for x in row[:-1]), "yes" if row[-1] else "no"] for row in curve.to_numpy().tolist()]
        if rows:
            print_table(list(curve.columns), rows, text_columns=0)
        else:
            print_line("No input in its range has an isolated equilibrium.")
    if plot:
        from narxsweep.diagnostics.analysis_figure import create_analysis_figure  # matplotlib is slow to import

        plotted_points = [point for point in points if point.is_stable] or points
        curves = _compute_static_curves(model, inputs, CURVE_POINTS)
        figure = create_analysis_figure(plotted_points, curves, model.n_outputs)
        write_generated_files({plot: render_figure(figure, plot)})
        print_line(f"\nWrote {plot}.")


def _parse_operating_point(model: BaseModel, at: list[str]) -> Floats:
    """Parse `--at` values, given in input order or by name. Omitted inputs default to the middle of their ranges."""
    assignments = [argument.rpartition("=") for argument in at]
    try:
        values = [float(value) for *_, value in assignments]
    except ValueError:
        raise NarxsweepError("--at takes a number, or an input's name and a number, as in --at volts=2.5.") from None
    if not all(name for name, *_ in assignments):
        return parse_levels(values, model.input_names, "--at")
    nominal_inputs = dict(zip(model.input_names, model.get_nominal_inputs(), strict=True))
    levels = nominal_inputs | {name: value for (name, *_), value in zip(assignments, values, strict=True)}
    return parse_levels(levels, model.input_names, "--at")


def _report_equilibria(model: BaseModel, inputs: Floats) -> list[Linearization]:
    steady_state = model.create_steady_state()
    points, is_continuum = find_equilibria(steady_state, inputs[None])[0]
    count_text = format_count(len(points), "equilibrium", "equilibria") if points else "no equilibrium"
    print_line(
        f"\nThe model has {'infinitely many equilibria' if is_continuum else count_text}"
        f"{describe_inputs(steady_state, inputs)}."
    )
    if not points and model.is_linear:
        points = [model.linearize(inputs)]
    outputs = np.reshape([point.y0 for point in points], (-1, model.n_outputs))
    is_spurious = _detect_spurious_equilibria(
        model, outputs, np.array([point.is_stable for point in points], dtype=bool)
    )
    for levels in outputs[is_spurious]:
        location = ", ".join(f"{name} = {y:.6g}" for name, y in zip(model.output_names, levels, strict=True))
        print_line(f"The one at {location} is unstable and outside the training data, so its branch is omitted below.")
    points = sorted(compress(points, ~is_spurious), key=lambda point: not point.is_stable)[:MAX_LINEARIZATIONS]
    for point in points:
        print_line(f"\n{point}")
    return points


def _detect_spurious_equilibria(model: BaseModel, outputs: Floats, stable: np.ndarray) -> np.ndarray:
    """Return a mask of the equilibria that are unstable and outside the training range.

    Most additional roots of a polynomial are. The mask is all False if the training range is unknown, or if no
    equilibrium is stable.
    """
    if not (model.ranges and stable.any()):
        return np.zeros(len(outputs), dtype=bool)
    low, high = model.get_ranges()[: model.n_outputs].T
    return ~stable & ((outputs < low) | (outputs > high)).any(axis=1)


def _compute_static_curves(model: BaseModel, inputs: Floats, point_count: int) -> list["pd.DataFrame"]:
    """Return the static curve over each input's range, with columns for that input, the outputs and stability."""
    curves = []
    for i, (low, high) in enumerate(model.get_ranges()[model.n_outputs :]):
        input_grid = np.tile(inputs, (point_count, 1))
        input_grid[:, i] = np.linspace(low, high, point_count)
        curve = model.static_curve(input_grid)
        curves.append(curve.iloc[:, [i, *range(len(inputs), curve.shape[1])]])
    return curves
