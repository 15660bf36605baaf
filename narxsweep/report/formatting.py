"""Formatting of column names, numbers and lists for the report."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from narxsweep.utils.text import replace_control_characters

MAX_LIST_ITEMS = 8
_DEFAULT_LABELS = {
    "algorithm_n_terms": "terms asked for",
    "blocks": "data sets",
    "dataset": "data set",
    "dataset_length": "record length",
    "dataset_noise": "noise level",
    "dataset_noise_model": "kind of noise",
    "dataset_outliers": "share of outliers",
    "dataset_seed": "realisation",
    "dataset_snr_db": "signal-to-noise ratio (dB)",
    "diverged": "no data",
    "effect": "chance of winning",
    "ert": "expected evaluations",
    "evaluations_to_best": "evaluations to the final model",
    "family": "problem",
    "front_share": "share of the front",
    "model_diverged": "divergence",
    "mse_free_run_test": "free-run test MSE",
    "mse_free_run_train": "free-run training MSE",
    "mse_test": "one-step test MSE",
    "mse_train": "one-step training MSE",
    "n_terms": "number of terms",
    "nu": "input lags",
    "ny": "output lags",
    "p_holm": "p (Holm)",
    "recovered": "true terms found",
    "share_passing": "valid models",
    "sse": "training SSE",
    "trials": "effective trials",
    "within": "budget",
}
_DEFAULT_LABELS |= {
    f"r{name}": label.replace("MSE", "RMSE") for name, label in _DEFAULT_LABELS.items() if name.startswith("mse_")
}


class ColumnLabels:
    """Maps a column name to its display label: the user's label if there is one, else the default."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = _DEFAULT_LABELS | dict(labels)

    def __call__(self, column: str) -> str:
        return self._labels.get(column) or column.removeprefix("dataset_").removeprefix("algorithm_").replace("_", " ")

    def format_settings(self, values: Mapping[Any, Any]) -> str:
        """Return text such as "record length 500, noise level 0.1". Settings with missing values are omitted."""
        parts = [f"{self(name)} {format_setting(value)}" for name, value in values.items() if pd.notna(value)]
        return ", ".join(parts) or "default settings"


def format_setting(value: Any) -> str:
    return "default" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def format_cell(value: Any, digits: int = 4) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Real):
        number = float(value)
        text = f"{number:.0f}" if 10**digits - 0.5 <= abs(number) < 1e9 else f"{number + 0:.{digits}g}"
        return text.replace("inf", "∞").replace("e-0", "e-").replace("e+", "e")
    return replace_control_characters(str(value))


def format_selection_note(shown_count: int, total_count: int) -> str:
    return f" Only {shown_count} of the {total_count:,} are shown." if shown_count < total_count else ""


def format_list(items: Iterable[str], conjunction: str = "and") -> str:
    names = list(items)
    if len(names) > MAX_LIST_ITEMS:
        names = [*names[: MAX_LIST_ITEMS - 1], f"{len(names) - MAX_LIST_ITEMS + 1} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_percent_number(fraction: float) -> str:
    """Format `fraction` as a percentage, which is rounded to 0 or 100 only if it is exactly that."""
    if pd.isna(fraction):
        return "-"
    magnitude = round(100 * abs(fraction), 1)
    clipped = magnitude if round(abs(fraction), 12) in (0, 1) else min(max(magnitude, 0.1), 99.9)
    return f"{np.sign(fraction) * clipped + 0:g}"


def format_percent(fraction: float) -> str:
    return f"{format_percent_number(fraction)} %"


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def format_rate(row: Any) -> str:
    interval = f" ({100 * row.rate_low:.0f}–{100 * row.rate_high:.0f} %)" if row.trials > 1 else ""
    return format_percent(row.rate) + interval


def describe_rates(table: pd.DataFrame, name: str, predicate: str) -> str:
    """Return a sentence such as "abc finds the optimum in 98 % of its runs (95 % interval 94–99 %), against ..."."""
    first, *others = table.sort_values("rate", ascending=False, kind="stable").itertuples()
    text = f"{getattr(first, name)} {predicate} in {format_percent(first.rate)} of its runs"
    if first.trials > 1:
        text += f" (95 % interval {100 * first.rate_low:.0f}–{100 * first.rate_high:.0f} %)"
    if others:
        text += ", against " + format_list(f"{format_rate(row)} for {getattr(row, name)}" for row in others)
    return text + "."
