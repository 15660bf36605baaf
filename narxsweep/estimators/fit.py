"""`narxsweep.fit`: from signals to a model."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from narxsweep.data.in_memory import as_signals
from narxsweep.data.signals import Dataset, Signals
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.estimators.base import Estimator, call_fit, require_estimator
from narxsweep.estimators.components import (
    DEFAULT_CRITERION,
    create_estimator,
    get_default_algorithm,
    list_settings,
    resolve_algorithm,
)
from narxsweep.estimators.identify import Request
from narxsweep.estimators.polynomial import fit_polynomial
from narxsweep.models.arguments import Samples
from narxsweep.models.polynomial.noise import NoiseChoice
from narxsweep.search.evaluator import Algorithm
from narxsweep.search.objectives import Objective
from narxsweep.terms.term import Term
from narxsweep.utils.progress import report_progress
from narxsweep.utils.registry import get_builtin_option
from narxsweep.utils.settings import Positive, Whole, get_defaults, get_parameters, validate_value

Names = str | Sequence[str | Term] | None


def fit(
    u: Samples,
    y: Samples,
    *,
    estimator: str | Estimator = "auto",
    ny: int | Sequence[int] | None = None,
    nu: int | Sequence[int | Sequence[int]] | None = None,
    degree: int | Sequence[int] | Mapping[str, int] | None = None,
    delay: int | Sequence[int] | None = None,
    constant: bool = True,
    include: Names = None,
    exclude: Names = None,
    functions: Names = None,
    interactions: bool = True,
    ne: int = 0,
    noise_model: NoiseChoice | None = None,
    algorithm: str | Algorithm | None = None,
    criterion: str | Objective = DEFAULT_CRITERION,
    n_terms: int | None = None,
    refine: bool | None = None,
    scale: bool = False,
    decimate: int | None = None,
    sample_time: float | None = None,
    closed_loop: bool | None = None,
    seed: int = 0,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Fit a model to input and output signals. By default, choose a NARX model's terms and noise model.

    Parameters
    ----------
    u : array-like or None
        The inputs, one column each: an array, Series or data frame, or a list of them for separate records.
    y : array-like
        The outputs, one column each, in the same form. NaN marks a gap.
    estimator : str or object, default "auto"
        `auto` for the default method, `linear` for the best low-order linear model, or `polynomial` for a single
        search. `state_space`, `ensemble` and other libraries' estimators, such as `sysidentpy.FROLS`, take only their
        own `settings`, `sample_time` and `seed`. So does an instance with a method `fit(u, y, rng)`.
    ny : int, list of int or None, default None
        The number of output lags, or the lags. None chooses it from the data.
    nu : int, list or None, default None
        The number of lags of every input, or a list with a number or a list of lags per input. None chooses it.
    degree : int, list of int, dict or None, default None
        The maximum number of factors in a term, or each signal's maximum power. None chooses it.
    delay : int, list of int or None, default None
        Each input's first lag. None means 1 if `nu` is given, and otherwise chooses it.
    constant : bool, default True
        Whether the constant term is a candidate.
    include : str, list of str or None, default None
        Terms that every model must have.
    exclude : str, list of str or None, default None
        Terms that are not candidates.
    functions : str, list of str or None, default None
        Functions, such as `tanh`, that may be applied to a factor.
    interactions : bool, default True
        Whether a term may multiply different signals.
    ne : int, default 0
        The number of noise lags that may appear in products.
    noise_model : {"white", "arma", "output", "auto"} or None, default None
        `auto` lets the criterion choose. None means `auto`, or `white` if `algorithm` is given.
    algorithm : str, object or None, default None
        A search by name, or an instance with a method `search(evaluator, rng)`, which runs once on all rows. None
        keeps the criterion's optimum if it passes the residual tests, and otherwise selects terms by cross-validated
        simulation error.
    criterion : str or Objective, default "ebic"
        A name, or an instance of a subclass of `Criterion` or `Objective`.
    n_terms : int or None, default None
        The number of terms, if it is known.
    refine : bool or None, default None
        Whether the coefficients minimise the free-run error. None lets the method decide.
    scale : bool, default False
        Map each signal to [-1, 1] first.
    decimate : int or None, default None
        Use only every n-th sample. The model still takes and predicts data at the rate of `u` and `y`. None decimates
        oversampled data if the lags are chosen from the data.
    sample_time : float or None, default None
        The time between samples, if the index of `u` and `y` does not give it.
    closed_loop : bool or None, default None
        Whether the inputs respond to the output, as under a controller. None tests for it, unless `algorithm` is given.
    seed : int, default 0
        The seed of the random numbers.
    progress : bool, default True
        Whether a fit that takes over ten seconds logs its current stage.
    **settings
        Settings of the estimator, the algorithm or the criterion, such as `n_states`, `swarm_size` or `gamma`.

    Returns
    -------
    Model, CoupledModel, StateSpaceModel or EnsembleModel
        The second is a polynomial model of several outputs. Its `notes` list what was chosen or detected. With an
        instance as `estimator`, the result is whatever its `fit` returns.

    Examples
    --------
    >>> import numpy as np
    >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
    >>> y = np.roll(u, 1) ** 2 + 0.5 * np.roll(u, 2)
    >>> fit(u, y, ny=2, nu=2, degree=2).terms
    (u(t-2), u(t-1)^2)
    """
    arguments = dict(locals())
    signals = as_signals(u, y)
    if sample_time is not None:
        signals = replace(signals, sample_time=validate_value("sample_time", Positive, sample_time))
    if not isinstance(estimator, str) or not get_builtin_option("estimator", estimator).component.uses_request:  # type: ignore[attr-defined]
        changed = {
            key: arguments[key]
            for key, default in get_defaults(fit).items()
            if not _is_default(arguments[key], default)
        }
        given = {
            key: value for key, value in changed.items() if key not in ("estimator", "seed", "progress", "sample_time")
        }
        with report_progress() if progress else nullcontext():
            return _fit_other_estimator(estimator, signals, given | settings, validate_value("seed", Whole, seed))

    algorithm = resolve_algorithm(estimator, algorithm)
    terms = {"ny": ny, "nu": nu, "degree": degree, "delay": delay, "constant": constant, "ne": ne}
    terms |= {
        "include": _as_term_names(include),
        "exclude": _as_term_names(exclude),
        "functions": _as_term_names(functions),
    }
    terms |= {"interactions": interactions}
    criterion_keys = list_settings("criterion", criterion)
    known_keys = [*list_settings("algorithm", algorithm or get_default_algorithm(criterion)), *criterion_keys]
    for key in settings:
        if key not in known_keys:
            raise create_unknown_name_error(
                f"keyword for {algorithm or 'fit'} with {criterion}:", key, [*known_keys, *get_parameters(fit)]
            )
    request = Request(
        estimator=estimator,
        closed_loop=closed_loop,
        terms={key: value for key, value in terms.items() if value is not None},
        preprocessing={"scale": scale},
        criterion=criterion,
        criterion_settings={key: value for key, value in settings.items() if key in criterion_keys},
        algorithm=algorithm,
        algorithm_settings={key: value for key, value in settings.items() if key not in criterion_keys}
        | ({} if n_terms is None else {"n_terms": n_terms}),
        noise_model=noise_model,
        refine=refine,
        decimate=decimate,
        seed=seed,
    )
    with report_progress() if progress else nullcontext():
        return fit_polynomial(Dataset(signals), request)[0]


def _fit_other_estimator(estimator: str | Estimator, signals: Signals, settings: dict[str, Any], seed: int) -> Any:
    if isinstance(estimator, str):
        return create_estimator(estimator, settings).fit_signals(signals, seed, scale=False)
    name = type(estimator).__name__
    require_estimator(estimator, f"estimator={name}")
    if settings:
        raise NarxsweepError(f"`{next(iter(settings))}` cannot be set on an instance; pass it to {name}().")
    return call_fit(estimator, signals, np.random.default_rng(seed))


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _as_term_names(terms: Any) -> Any:
    return list(map(str, terms)) if isinstance(terms, list | tuple | set) else terms
