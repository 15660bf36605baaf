"""Choose the terms of NARX models, prove the optimum, and measure how reliably searches find it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from narxsweep.api import load_dataset as load_dataset
    from narxsweep.api import merge_results as merge_results
    from narxsweep.api import run_sweep as run_sweep
    from narxsweep.data.files import read_signals as read_signals
    from narxsweep.data.in_memory import as_signals as as_signals
    from narxsweep.data.signals import Dataset as Dataset
    from narxsweep.errors import DivergenceWarning as DivergenceWarning
    from narxsweep.errors import NarxsweepError as NarxsweepError
    from narxsweep.errors import NarxsweepWarning as NarxsweepWarning
    from narxsweep.estimators.checks import check_algorithm as check_algorithm
    from narxsweep.estimators.checks import check_estimator as check_estimator
    from narxsweep.estimators.fit import fit as fit
    from narxsweep.estimators.front import fit_front as fit_front
    from narxsweep.estimators.landscape import compute_landscape as compute_landscape
    from narxsweep.estimators.regressor import NARXRegressor as NARXRegressor
    from narxsweep.models.base import BaseModel as BaseModel
    from narxsweep.models.ensemble.model import EnsembleModel as EnsembleModel
    from narxsweep.models.loading import load_model as load_model
    from narxsweep.models.polynomial.coupled import CoupledModel as CoupledModel
    from narxsweep.models.polynomial.model import Model as Model
    from narxsweep.models.state_space.model import StateSpaceModel as StateSpaceModel
    from narxsweep.results import Results as Results
    from narxsweep.results import load_results as load_results
    from narxsweep.search.criteria import Criterion as Criterion
    from narxsweep.search.objectives import Objective as Objective

__version__ = "0.5.0"

# Names load on first use, so that importing the package, and `--help`, take no time.
_MODULES = {
    "BaseModel": "models.base",
    "CoupledModel": "models.polynomial.coupled",
    "Criterion": "search.criteria",
    "Dataset": "data.signals",
    "DivergenceWarning": "errors",
    "EnsembleModel": "models.ensemble.model",
    "StateSpaceModel": "models.state_space.model",
    "Model": "models.polynomial.model",
    "NARXRegressor": "estimators.regressor",
    "NarxsweepError": "errors",
    "NarxsweepWarning": "errors",
    "Objective": "search.objectives",
    "Results": "results",
    "as_signals": "data.in_memory",
    "check_algorithm": "estimators.checks",
    "check_estimator": "estimators.checks",
    "compute_landscape": "estimators.landscape",
    "fit": "estimators.fit",
    "fit_front": "estimators.front",
    "load_dataset": "api",
    "load_model": "models.loading",
    "load_results": "results",
    "merge_results": "api",
    "read_signals": "data.files",
    "run_sweep": "api",
}
__all__ = [name for name in _MODULES if name != "NARXRegressor"]  # which needs an extra, so `import *` leaves it out


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'narxsweep' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"narxsweep.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
