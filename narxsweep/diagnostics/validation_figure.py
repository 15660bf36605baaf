"""The validation figure."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from narxsweep.data.signals import Signals
from narxsweep.diagnostics.correlation import CorrelationTest
from narxsweep.models.protocols import Prediction
from narxsweep.utils.arrays import Floats, Ints
from narxsweep.utils.plot_style import COLOURS, create_empty_figure, downsample_min_max, format_label, label_axes

PANELS_PER_ROW = 3
MAX_LEGEND_ENTRIES = 4


def create_validation_figure(
    signals: Signals,
    rows: Ints,
    predictions: Mapping[str, Prediction],
    residuals: Floats,
    tests: Sequence[CorrelationTest],
    spikes: Mapping[int, float],
) -> Figure:
    """Draw each prediction over the measured output, the inputs, the residuals and their correlation tests."""
    time_axis = _TimeAxis(np.unique(rows), signals.sample_time or 1.0)
    wide_rows, small_rows = len(predictions) + 1 + bool(signals.n_inputs), -(-(1 + len(tests)) // PANELS_PER_ROW)
    figure = create_empty_figure(1.9 * (wide_rows + small_rows))
    grid = figure.add_gridspec(wide_rows + small_rows, PANELS_PER_ROW)
    wide = [figure.add_subplot(grid[row, :]) for row in range(wide_rows)]
    labels = [(signals.names[0], title) for title in predictions]
    for axes, prediction in zip(wide, predictions.values(), strict=False):
        _draw_prediction(axes, time_axis, signals.y, prediction, spikes)
    if signals.n_inputs:
        labels.append(_draw_inputs(wide[-2], time_axis, signals))
    wide[-1].plot(*time_axis.get_line_data(residuals), color=COLOURS[0], linewidth=0.7)
    for axes, (label, title) in zip(wide, [*labels, ("residual ε", "one-step residuals")], strict=True):
        axes.set_xlim(wide[0].get_xlim())
        axes.xaxis.set_major_formatter("{x:,.10g}")
        label_axes(axes, "time" if signals.sample_time else "sample", label, title)
    first = wide_rows * PANELS_PER_ROW
    histogram, *panels = (figure.add_subplot(grid[first + index]) for index in range(1 + len(tests)))
    _draw_histogram(histogram, residuals)
    for axes, test in zip(panels, tests, strict=True):
        _draw_test(axes, test)
    return figure


def create_free_runs_figure(rows: Ints, runs: Sequence[tuple[Signals, str, Prediction, Mapping[int, float]]]) -> Figure:
    """Draw one panel per output. Each entry of `runs` has its signals, title, free run and spikes."""
    figure = create_empty_figure(1.9 * len(runs))
    for axes, (signals, title, prediction, spikes) in zip(figure.subplots(len(runs), sharex=True), runs, strict=True):
        _draw_prediction(axes, _TimeAxis(np.unique(rows), signals.sample_time or 1.0), signals.y, prediction, spikes)
        label_axes(axes, "time" if signals.sample_time else "sample", signals.names[0], title)
    return figure


class _TimeAxis(NamedTuple):
    rows: Ints
    sample_time: float

    def get_line_data(self, values: Floats) -> tuple[Floats, Floats]:
        """Return times and `values` on `rows`, with NaN where the row spacing exceeds twice its median."""
        rows = self.rows
        finite_values = np.where(np.isfinite(values[rows]), values[rows], np.nan)
        steps = np.diff(rows)
        breaks = np.flatnonzero(steps > 2 * np.median(steps)) + 1 if len(steps) else steps
        samples = np.insert(rows.astype(float), breaks, rows[breaks] - 1)
        return downsample_min_max(self.sample_time * samples, np.insert(finite_values, breaks, np.nan))


def _draw_prediction(
    axes: Axes, time_axis: _TimeAxis, measured: Floats, prediction: Prediction, spikes: Mapping[int, float]
) -> None:
    axes.plot(*time_axis.get_line_data(measured), color="#777777", linewidth=1.6, label="measured")
    low, high = axes.get_ylim()
    predicted = time_axis.get_line_data(np.where(prediction.predicted, prediction.output, np.nan))
    axes.plot(*predicted, color=COLOURS[1], linewidth=0.8, label="predicted")
    # Limit the range, so that a diverging prediction or a spike does not flatten the measured output.
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, low - (high - low) / 2), min(top, high + (high - low) / 2))
    if spikes:
        times, heights = (
            time_axis.sample_time * np.array(list(spikes)),
            np.clip(list(spikes.values()), *axes.get_ylim()),
        )
        axes.plot(times, heights, "x", color="black", clip_on=False, label="excluded spike")
    if prediction.diverged_at is not None:
        axes.axvline(prediction.diverged_at * time_axis.sample_time, color="black", linestyle=":")
    _add_legend(axes)


def _draw_inputs(axes: Axes, time_axis: _TimeAxis, signals: Signals) -> tuple[str, str]:
    """Return the axis label and the title. Several inputs may have different units, so each is standardised."""
    if signals.n_inputs == 1:
        axes.plot(*time_axis.get_line_data(signals.values[1]), color=COLOURS[0], linewidth=0.8)
        return signals.names[1], "input"
    for name, values, colour in zip(signals.names[1:], signals.values[1:], cycle(COLOURS), strict=False):
        standardised = (values - np.nanmean(values)) / (np.nanstd(values) or 1.0)
        axes.plot(
            *time_axis.get_line_data(standardised), color=colour, linewidth=0.8, label=f" {format_label(name, 12)}"
        )
    _add_legend(axes)
    return "standardised", "inputs"


def _add_legend(axes: Axes) -> None:
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_")][:MAX_LEGEND_ENTRIES]
    legend = axes.legend(
        handles=lines,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(lines),
        fontsize=8.5,
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
    )
    legend.set_in_layout(False)


def _draw_histogram(axes: Axes, residuals: Floats) -> None:
    finite = residuals[np.isfinite(residuals)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 1e-9 * max(abs(low), abs(high)) or 1.0  # equal residuals still need a bin
    bins = int(np.clip(np.sqrt(len(finite)), 5, 50))
    axes.stairs(*np.histogram(finite, bins, (low - margin, high + margin)), fill=True, color=COLOURS[0])
    axes.locator_params(nbins=4)
    label_axes(axes, "residual ε", "samples", "histogram")


def _draw_test(axes: Axes, test: CorrelationTest) -> None:
    axes.axhspan(-test.band, test.band, color="#DDDDDD", linewidth=0)
    axes.plot(test.lags, test.values, color=COLOURS[0 if test.passed else 1], marker=".", markersize=4, linewidth=0.8)
    limit = 1.15 * max(2 * test.band, np.abs(test.values).max())
    axes.set_ylim(-limit, limit)
    axes.locator_params(axis="x", integer=True, nbins=5)
    label_axes(axes, "lag", "correlation", f"φ({format_label(test.name, 24)}): {'passed' if test.passed else 'failed'}")
