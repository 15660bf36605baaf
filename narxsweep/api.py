"""Sweeps and named data sets from Python."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from narxsweep.errors import NarxsweepWarning
from narxsweep.sweep.interrupts import stop_on_signals

if TYPE_CHECKING:
    from narxsweep.data.signals import Dataset
    from narxsweep.results import Results


def run_sweep(sweep: str | Path, overrides: Sequence[str] = ()) -> "Results":
    """Compute a sweep's missing runs, and return its results.

    Parameters
    ----------
    sweep : str or Path
        The name of a built-in sweep, or the path of a sweep file.
    overrides : list of str, default ()
        As on the command line, such as `["criterion=fpe", "seed=range(30)"]`.

    Returns
    -------
    Results
        The runs that this sweep plans, without those of other sweeps in the directory.

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C or SIGTERM, once the finished runs are stored.
    """
    from narxsweep.repetitions import run_rounds
    from narxsweep.results import Results
    from narxsweep.sweep.config.loading import load_config
    from narxsweep.sweep.plan import make_plan
    from narxsweep.sweep.progress import Progress

    with stop_on_signals():
        config = load_config(sweep, overrides)
        results = Results(config.results_dir.resolve(), run_rounds(make_plan(config), Progress()))
    if failure := results.describe_failures():
        warnings.warn(failure, NarxsweepWarning, stacklevel=2)
    return results


def merge_results(sources: str | Path | Sequence[str | Path], target: str | Path) -> "Results":
    """Copy the rows of several results directories into `target`, each run once.

    Parameters
    ----------
    sources : str, Path or list of these
        The results directories to read. They are not modified.
    target : str or Path
        The results directory to add to. It is created if it does not exist.

    Returns
    -------
    Results
        The runs of every sweep that `target` then holds.
    """
    from narxsweep.results import load_results
    from narxsweep.sweep.storage.location import parse_directory
    from narxsweep.sweep.storage.merge import merge

    directories = [sources] if isinstance(sources, str | Path) else sources
    with stop_on_signals():
        merge(list(map(parse_directory, directories)), parse_directory(target))
    return load_results(target)


def load_dataset(name: str, **settings: Any) -> "Dataset":
    """Load a named data set, such as `gas_furnace`, or `s1` with `seed=3`.

    Parameters
    ----------
    name : str
        One of the data sets that `narxsweep list` shows.
    **settings : Any
        Its settings, as under `dataset.` in a sweep.

    Returns
    -------
    Dataset
        Its signals, and any test record and true terms.
    """
    from narxsweep.utils.registry import get_builtin_option
    from narxsweep.utils.settings import build_component

    option = get_builtin_option("dataset", name)
    return build_component(option.component, "dataset", option.settings | settings)
