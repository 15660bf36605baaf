"""Added noise, spikes and a shorter length for the training rows of any measured data set."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from narxsweep.data.signals import Dataset
from narxsweep.errors import NarxsweepError
from narxsweep.utils.arrays import Floats
from narxsweep.utils.settings import NEUTRAL_DEFAULT, Count, NonNegative, Probability, Whole, get_parameters

Decibels = Annotated[Annotated[float, Ge(-100), Le(400)] | None, NEUTRAL_DEFAULT]
SpikeFraction = Annotated[Probability, NEUTRAL_DEFAULT]
SpikeSize = Annotated[NonNegative, NEUTRAL_DEFAULT]


def add_spikes(rng: np.random.Generator, output: Floats, fraction: float, size: float) -> None:
    indices = rng.choice(len(output), round(fraction * len(output)), replace=False)
    output[indices] += size * np.nanstd(output) * rng.choice([-1, 1], len(indices))


def perturb_dataset(
    dataset: Dataset,
    *,
    snr_db: Decibels = None,
    outliers: SpikeFraction = 0.0,
    outlier_size: SpikeSize = 3.0,
    length: Annotated[Count | None, NEUTRAL_DEFAULT] = None,
    seed: Annotated[Whole, NEUTRAL_DEFAULT] = 0,
) -> Dataset:
    """Perturb the outputs on which models train. They are still tested on the measured samples.

    Parameters
    ----------
    dataset : Dataset
        The measured data.
    snr_db : float or None, default None
        The ratio, in dB, of each output's variance to that of added white noise.
    outliers : float, default 0.0
        The fraction of samples that get a spike.
    outlier_size : float, default 3.0
        The height of a spike, in standard deviations of the output.
    length : int or None, default None
        Train only on rows among this many first samples.
    seed : int, default 0
        The seed of the noise and the spikes.
    """
    if length is not None and length > len(dataset.signals):
        raise NarxsweepError(
            f"dataset.length={length} is more than the {len(dataset.signals):,} samples of the record."
        )
    if dataset.test is not None and length:
        dataset, length = replace(dataset, signals=dataset.signals.between(0, length)), None
    if snr_db is None and not outliers:
        return replace(dataset, training_length=length) if length else dataset
    signals = replace(dataset.signals, values=dataset.signals.values.copy())
    # Each data set has its own noise, and every noise level scales the same draws.
    key = int(Dataset(dataset.signals.between(0, 1)).fingerprint, 16)
    for index, output in enumerate(signals.outputs):
        noise_rng, spike_rng = (np.random.default_rng([seed, key, index, stream]) for stream in range(2))
        deviation = 0.0 if snr_db is None else np.nanstd(output) * 10 ** (-snr_db / 20)
        add_spikes(spike_rng, output, outliers, outlier_size)
        output += deviation * noise_rng.standard_normal(len(output))
    return replace(dataset, signals=signals, unperturbed=dataset.signals, training_length=length)


def accept_perturbations(load: Callable[..., Dataset]) -> Callable[..., Dataset]:
    """Give a data set's function the settings of `perturb_dataset`."""
    added = list(get_parameters(perturb_dataset).values())[1:]

    @wraps(load)
    def load_perturbed(**settings: Any) -> Dataset:
        perturbations = {each.name: settings.pop(each.name) for each in added if each.name in settings}
        return perturb_dataset(load(**settings), **perturbations)

    full_signature = signature(load).replace(parameters=[*get_parameters(load).values(), *added])
    vars(load_perturbed).update(__signature__=full_signature, list_unused_settings=_list_unused_settings)
    return load_perturbed


def _list_unused_settings(settings: Mapping[str, Any]) -> list[str]:
    """Without noise or spikes every seed gives the same record, which must count only once."""
    has_spikes = bool(settings.get("outliers"))
    return ["outlier_size"] * (not has_spikes) + ["seed"] * (not has_spikes and settings.get("snr_db") is None)
