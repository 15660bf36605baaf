"""What the adapters share: settings from the library's signature, its version in the ids, and polynomial results."""

from collections.abc import Callable, Collection, Iterable, Mapping
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Any, ClassVar

import numpy as np

from narxsweep.data.signals import Signals
from narxsweep.errors import NarxsweepError
from narxsweep.estimators.base import BaseEstimator
from narxsweep.models.polynomial.equation import DIVERGENCE_FACTOR, Equation
from narxsweep.models.polynomial.model import Model
from narxsweep.models.polynomial.noise import NoiseModel
from narxsweep.optimization.prediction_error import PredictionError
from narxsweep.optimization.segments import Segments
from narxsweep.terms.regressors import find_usable_rows
from narxsweep.terms.term import Factor, Term, get_canonical_key
from narxsweep.utils.settings import validate_value

SETTING_TYPES = (int, float, str, tuple, type(None))


class LibraryEstimator(BaseEstimator):
    """Fits one output. `settings` go to the library, except for the adapter's `own_settings`."""

    target: ClassVar[Any]  # the library's class or function
    revision: ClassVar[str]  # the library and its version, which are hashed into the ids
    own_settings: ClassVar[Mapping[str, tuple[Any, Any]]] = {}  # the type and the default, by name
    hidden_settings: ClassVar[Collection[str]] = ()

    def __init__(self, **settings: Any) -> None:
        self.own = {
            name: validate_value(f"estimator.{name}", annotation, settings.pop(name, default))
            for name, (annotation, default) in self.own_settings.items()
        }
        self.settings = settings

    def fit_signals(self, signals: Signals, seed: int, scale: bool) -> Any:
        if signals.n_other_outputs:
            raise NarxsweepError(f"estimator={type(self).__name__} takes one output; got {signals.n_outputs}.")
        if scale:
            raise NarxsweepError(f"estimator={type(self).__name__} does its own scaling, if any; use scale=false.")
        signals.require_variation()
        seeds = {"random_state": seed} if "random_state" in signature(self.target).parameters else {}
        try:
            return self.fit_library(signals, self.settings | seeds)
        except NarxsweepError:
            raise
        except Exception as error:  # the library may raise anything
            raise NarxsweepError(f"{type(self).__name__} of {self.revision} failed: {error}") from error

    def fit_library(self, signals: Signals, settings: dict[str, Any]) -> Any:
        raise NotImplementedError

    def build_model(self, signals: Signals, terms: Iterable[tuple[list[Factor], float]]) -> Model:
        """Return the library's terms and coefficients as a `Model`, with its one-step error on the training rows."""
        pairs = sorted(
            ((tuple(sorted(factors)), value) for factors, value in terms), key=lambda pair: get_canonical_key(pair[0])
        )
        equation = Equation(
            tuple(Term.from_factors(product, signals.names) for product, _ in pairs),
            np.array([value for _, value in pairs], dtype=np.float64),
            signals.names,
            None,
            DIVERGENCE_FACTOR * float(np.nanmax(np.abs(signals.y))),
            sample_time=signals.sample_time,
        )
        rows = find_usable_rows(signals, equation.term_arrays)[0]
        sse = (
            PredictionError([equation], Segments.from_rows(signals, rows, equation.order))
            .run(equation.parameters)
            .sse[0]
        )
        deviation = float(np.sqrt(sse / max(len(rows) - len(pairs), 1)))
        algorithm = f"{type(self).__name__} of {self.revision}"
        noise_model = NoiseModel(standard_deviation=deviation)
        return Model.from_fit(equation, sse=sse, n_rows=len(rows), algorithm=algorithm, noise_model=noise_model)


def create_adapter(base: type[LibraryEstimator], attribute: str, target: Callable[..., Any], distribution: str) -> type:
    """Return the subclass of `base` for `target`, which is found as `attribute` of the module of `base`."""
    installed, hidden = f"{distribution} {version(distribution)}", ("random_state", "verbose", *base.hidden_settings)
    parameters = {
        name: Parameter(name, Parameter.KEYWORD_ONLY, default=each.default)
        for name, each in signature(target).parameters.items()
        if isinstance(each.default, SETTING_TYPES) and name not in hidden
    }
    for name, (annotation, default) in base.own_settings.items():
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
    name = attribute.rpartition("__")[2]
    members: dict[str, Any] = {
        "__module__": base.__module__,
        "__qualname__": attribute,
        "__doc__": f"{name} from {installed}.",
    }
    members |= {
        "target": staticmethod(target),
        "revision": installed,
        "__signature__": Signature(list(parameters.values())),
    }
    return type(name, (base,), members)
