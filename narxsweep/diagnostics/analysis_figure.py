"""The figure of a model's static curves, and of its linearisations' poles and responses."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from narxsweep.utils.plot_style import COLOURS, create_empty_figure, format_label, label_axes

if TYPE_CHECKING:
    import pandas as pd

LINE_STYLES = ("-", "--", ":", "-.")  # one for each linearisation


def create_analysis_figure(
    linearizations: Sequence[Any], curves: Sequence["pd.DataFrame"] = (), n_outputs: int = 1
) -> Figure:
    """Draw static curves, and each `Linearization`'s poles, step response and Bode plot.

    A curve's columns are an input, the outputs and `stable`.
    """
    has_inputs, curve_rows = any(len(linear.u0) for linear in linearizations), -(-len(curves) // 2)
    n_rows = max(curve_rows + bool(linearizations) + has_inputs, 1)
    figure = create_empty_figure(2.9 * n_rows)
    grid = figure.add_gridspec(n_rows, 2)
    for index, curve in enumerate(curves):
        _draw_curve(figure.add_subplot(grid[0, :] if len(curves) == 1 else grid[index]), curve, n_outputs)
    if linearizations:
        _draw_poles(figure.add_subplot(grid[2 * curve_rows]), [linear.poles for linear in linearizations])
    if has_inputs:
        step, gain, phase = (figure.add_subplot(grid[2 * curve_rows + index]) for index in (1, 2, 3))
        for linear, style in zip(linearizations, cycle(LINE_STYLES), strict=False):
            _draw_responses(step, gain, phase, linear, style)
    return figure


def _draw_responses(step: Axes, gain: Axes, phase: Axes, linear: Any, style: str) -> None:
    """Draw one line per pair of an output and an input, in its 95 % band."""
    response, bode = linear.step_response(), linear.compute_bode_table()

    def compute_log_ratio(other: Any) -> np.ndarray:
        ratio = np.log(other.frequency_response(bode.index).reshape(bode.T.shape).T / bode.to_numpy())
        return np.array([20 / np.log(10) * ratio.real, np.degrees(ratio.imag)])

    step_margins = linear.compute_margin(lambda other: other.step_response(len(response)).to_numpy())
    gain_margins, phase_margins = linear.compute_margin(compute_log_ratio)
    is_first = not step.lines
    for index, ((output, name), colour) in enumerate(zip(response.columns, cycle(COLOURS), strict=False)):
        line: dict[str, Any] = {"color": colour, "linestyle": style, "linewidth": 1.1}
        label = f" {format_label(name, 12)} to {format_label(output, 12)}" if is_first else None
        step.plot(response[output, name], drawstyle="steps-post", label=label, **line)
        _draw_band(step, response.index, response[output, name], step_margins[:, index], color=colour, step="post")
        if (values := bode[output, name].to_numpy()).any():
            curves = 20 * np.log10(np.abs(values)), np.degrees(np.unwrap(np.angle(values)))
            for axes, curve, margins in zip((gain, phase), curves, (gain_margins, phase_margins), strict=True):
                axes.semilogx(bode.index, curve, **line)
                _draw_band(axes, bode.index, curve, margins[:, index], color=colour)
    if 1 < len(response.columns) <= len(COLOURS):
        step.legend(fontsize=8, frameon=False)
    label_axes(step, str(response.index.name), "change in output", "step response")
    label_axes(gain, str(bode.index.name), "gain, dB", "frequency response")
    label_axes(phase, str(bode.index.name), "phase, degrees", "frequency response")


def _draw_band(axes: Axes, x: Any, y: Any, margins: np.ndarray, **style: Any) -> None:
    """Near a zero of the response the margin in dB is unbounded, so it is clipped to the curve's range."""
    if np.isfinite(margins).any():
        margins = np.minimum(margins, np.ptp(y))
        axes.fill_between(x, y - margins, y + margins, alpha=0.2, linewidth=0, **style)


def _draw_curve(axes: Axes, curve: "pd.DataFrame", n_outputs: int) -> None:
    inputs, stable = curve.iloc[:, 0], curve.iloc[:, -1].to_numpy(bool)
    outputs = list(zip(range(1, 1 + n_outputs), cycle(COLOURS), strict=False))
    for column, colour in outputs:
        axes.plot(
            inputs[stable],
            curve.iloc[stable, column],
            ".",
            color=colour,
            label=f" {format_label(curve.columns[column])}",
        )
    # Unstable equilibria far from the stable ones must not flatten the curve.
    axes.autoscale_view()
    axes.set_autoscaley_on(not stable.any())
    for column, colour in outputs:
        axes.plot(inputs[~stable], curve.iloc[~stable, column], "x", color=colour, markersize=3, alpha=0.5)
    if n_outputs > 1:
        axes.legend(fontsize=8, frameon=False)
    title = "static curve" + " (× unstable)" * (not stable.all()) if len(curve) else "no isolated equilibrium"
    label_axes(axes, curve.columns[0], curve.columns[1] if n_outputs == 1 else "outputs", title)


def _draw_poles(axes: Axes, poles: Sequence[np.ndarray]) -> None:
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    axes.plot(circle.real, circle.imag, color="#BBBBBB", linewidth=0.8)
    for model_poles, marker in zip(poles, cycle("x+12"), strict=False):
        axes.plot(model_poles.real, model_poles.imag, marker, color=COLOURS[1])
    axes.set_aspect("equal", adjustable="datalim")
    label_axes(axes, "real part", "imaginary part", "poles")
