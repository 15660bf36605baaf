"""Convert the arguments of a model's methods to arrays, and check them against the model's signals."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from narxsweep.data.in_memory import as_columns, as_signals, select_columns
from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import Count, validate_value

# An array, a list, a Series or a data frame; or a list of them, one per record.
Samples = ArrayLike | Signals | None
# One number per signal, in order or by name.
Levels = ArrayLike | Mapping[str, float] | None


class SignalNames(Protocol):
    @property
    def input_names(self) -> tuple[str, ...]: ...

    @property
    def output_names(self) -> tuple[str, ...]: ...


def parse_signals(model: SignalNames, u: Samples, y: Samples) -> Signals:
    signals, n_outputs = as_signals(u, y, model.input_names, model.output_names), len(model.output_names)
    if signals.n_outputs != n_outputs and not (isinstance(y, Signals) and n_outputs == 1):
        raise _create_column_error("y", signals.n_outputs, model.output_names)
    if (n_inputs := len(signals.values) - n_outputs) != len(model.input_names):
        raise NarxsweepError(
            f"The model's inputs are: {', '.join(model.input_names) or 'none'}. The data has {n_inputs}."
        )
    return signals


def parse_inputs(model: SignalNames, u: Samples) -> Signals:
    """Return signals with the inputs `u`, in which every output is missing."""
    if u is None:
        raise NarxsweepError("For a model with no input, pass the number of samples as `u`.")
    inputs: Any = np.empty((validate_value("u", Count, u), 0)) if isinstance(u, Integral) else u
    if np.isscalar(inputs) or getattr(inputs, "ndim", 1) == 0:
        raise NarxsweepError("`u` needs an entry for each sample, not one number.")
    return parse_signals(model, inputs, np.full((len(inputs), len(model.output_names)), np.nan))


def parse_outputs(model: SignalNames, y: Samples, label: str) -> Floats:
    """Return `y` with one row per sample and one column per output."""
    names = model.output_names
    outputs = (
        np.empty((0, len(names))) if y is None else as_columns(select_columns(y, names, "y") if names[1:] else y, label)
    )
    if len(names) == 1 and len(outputs) == 1:
        return outputs.T
    if outputs.shape[1] != len(names):
        raise _create_column_error(label, outputs.shape[1], names)
    return outputs


def parse_levels(levels: Any, names: tuple[str, ...], label: str) -> Floats:
    """Return one finite number per name. A scalar is broadcast over outputs, but never over several inputs."""
    keys = list(levels.keys()) if hasattr(levels, "keys") else []
    if hasattr(levels, "keys") and all(isinstance(key, str) for key in keys):
        if unknown_keys := [key for key in keys if key not in names]:
            raise create_unknown_name_error(f"signal in {label}:", unknown_keys[0], names)
        levels = [levels[name] for name in names if name in keys]
    elif label.startswith("y") and np.ndim(levels) == 0:
        levels = [levels] * len(names)
    values = as_columns(np.ravel([] if levels is None else levels), label).ravel()
    if len(values) != len(names) or np.isnan(values).any():
        raise NarxsweepError(f"{label} needs one number for each of: {', '.join(names) or 'none, so omit it'}.")
    return values


def _create_column_error(label: str, n_columns: int, names: tuple[str, ...]) -> NarxsweepError:
    return NarxsweepError(f"{label} needs a column for each output ({', '.join(names)}), but it has {n_columns}.")
