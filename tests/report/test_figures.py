from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from narxsweep import Model
from narxsweep.data.signals import Signals
from narxsweep.diagnostics.validation import validate_model
from narxsweep.models.polynomial.equation import Equation
from narxsweep.report.figures.distributions import plot_boxes
from narxsweep.report.figures.heat_maps import pivot_rates
from narxsweep.report.figures.panels import Canvas, assign_line_styles
from narxsweep.report.figures.rates import find_rank_cliques, plot_consistency_bars, plot_rate_curves
from narxsweep.terms.parser import parse_term
from narxsweep.utils.plot_style import MAX_POINTS, downsample_min_max


def create_validation(names=("y", "u"), samples=200, pole=0.5, gap=slice(0), steps=1):
    values = np.random.default_rng(0).normal(size=(len(names), samples))
    values[:, gap] = np.nan
    term = parse_term(f"{names[0]}(t-1)", names)
    model = Equation(terms=(term,), coefficients=np.array([pole]), names=names, scaler=None, output_limit=1e6)
    return validate_model(Model.from_fit(model), Signals(values, names), np.arange(samples), steps)


@pytest.mark.parametrize(("names", "test_count"), [(("y",), 1), (("y", "u"), 5), (("y", "a", "b", "c"), 13)])
def test_validation_figure_has_labelled_panel_per_prediction_and_test(names, test_count):
    figure = create_validation(names, steps=5).figure()
    assert len(figure.axes) == 3 + (len(names) > 1) + 2 + test_count
    assert all(axes.get_xlabel() and axes.get_ylabel() and axes.get_title() for axes in figure.axes)


@pytest.mark.parametrize(("image_format", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_signal_names_are_not_parsed_as_mathtext(image_format, signature):
    image = BytesIO()
    create_validation(("$x_{$", r"$\nope$")).figure().savefig(image, format=image_format)
    assert image.getvalue().startswith(signature)


def test_figure_renders_in_notebook_without_window():
    figure = create_validation(("y",)).figure()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None


def test_diverged_run_is_labelled_and_plotted_at_measured_scale():
    validation = create_validation(pole=3.0)
    axes = validation.figure().axes[0]
    assert f"diverged at sample {validation.diverged_at}" in axes.get_title()
    assert np.ptp(axes.get_ylim()) < 3 * np.ptp(validation.signals.y)


def test_lines_break_at_gaps():
    for line in create_validation(gap=slice(50, 80)).figure().axes[1].lines:
        samples, values = line.get_data()
        assert np.isnan(values[(samples > 50) & (samples < 80)]).all()
        assert np.isfinite(values[samples > 90]).all()


def test_long_record_is_downsampled():
    figure = create_validation(samples=1_000_000).figure()
    assert max(len(line.get_xdata()) for axes in figure.axes for line in axes.lines) <= MAX_POINTS


def test_downsampling_preserves_spike():
    values = np.zeros(1_000_000)
    values[123_457] = 9
    samples, downsampled = downsample_min_max(np.arange(len(values)), values)
    assert downsampled.max() == 9
    assert abs(samples[downsampled.argmax()] - 123_457) < 1000


def test_consistency_bars_match_family_rates():
    table = pd.DataFrame({"algorithm": ["a", "a", "b"], "family": ["p", "q", "q"], "rate": [0.2, 0.6, 0.9]})
    table = table.assign(rate_low=table["rate"] - 0.1, rate_high=table["rate"] + 0.1, trials=9)
    first, second = plot_consistency_bars(Canvas(3.5, assign_line_styles("ab")), table).axes
    assert [label.get_text() for label in first.get_yticklabels()] == ["p", "q"]
    assert [bar.get_width() for bar in first.patches] == [20, 60]
    assert [(bar.get_center()[1], bar.get_width()) for bar in second.patches] == [(pytest.approx(1), 90)]


def test_rate_curves_are_sorted_by_level():
    table = pd.DataFrame({"method": list("aabb"), "dataset_snr_db": [30, 10, 30, 10], "rate": [0.9, 0.4, 0.7, 0.1]})
    table = table.assign(rate_low=table["rate"] - 0.1, rate_high=table["rate"] + 0.05, trials=9)
    figure = plot_rate_curves(
        Canvas(3.5, assign_line_styles("ab")),
        {("", "short"): table, ("", "long"): table[:2]},
        "dataset_snr_db",
        "found",
    )
    assert figure.get_supxlabel() == "signal-to-noise ratio (dB)"
    line, _, (bars,) = figure.axes[0].containers[1]
    np.testing.assert_allclose(line.get_xydata(), [[10, 10], [30, 70]])
    np.testing.assert_allclose([bar[:, 1] for bar in bars.get_segments()], [[0, 15], [60, 75]], atol=1e-9)


def test_box_median_includes_diverged_runs():
    runs = pd.DataFrame({"family": "p", "method": "a", "value": [1, 2, 3, 4, 5, np.inf, np.inf]})
    (axes,) = plot_boxes(Canvas(3.5, assign_line_styles("a")), runs, "method", "error").axes
    assert axes.collections[-1].get_segments()[0][0, 0] == 4
    assert [label.get_text() for label in axes.child_axes[0].get_yticklabels()] == ["2 ∞"]


def test_rate_grid_preserves_order_and_missing_cells():
    table = pd.DataFrame({"size": [20, 20, 100], "limit": [5, 10, 5], "rate": [0.1, 0.2, 0.3]})
    grid = pivot_rates(table, "size", "limit")
    assert (list(grid.index), list(grid.columns)) == (["20", "100"], ["5", "10"])
    np.testing.assert_array_equal(grid, [[0.1, 0.2], [0.3, np.nan]])


def test_rank_cliques_are_maximal():
    assert find_rank_cliques(np.array([1.0, 1.5, 2.2, 2.4, 5.0]), 1.3) == [(0, 2), (1, 3)]
