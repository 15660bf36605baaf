"""`narxsweep.fit_front`: the best model of every size."""

from dataclasses import replace
from typing import Any

from narxsweep.data.in_memory import as_signals
from narxsweep.data.signals import Dataset
from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.estimators.components import DEFAULT_CRITERION, create_criterion, list_settings
from narxsweep.estimators.fit_result import fit_subset
from narxsweep.models.arguments import Samples
from narxsweep.models.polynomial.model import Model
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.search.objectives import Objective
from narxsweep.search.problem import Problem
from narxsweep.search.run import compute_stream_key, run_search
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_builtin_option
from narxsweep.utils.settings import (
    Count,
    Whole,
    build_component,
    get_parameters,
    select_id_settings,
    validate_settings,
    validate_value,
)
from narxsweep.utils.threads import limit_blas_threads


def fit_front(
    u: Samples,
    y: Samples,
    *,
    max_terms: int | None = None,
    algorithm: str = "exact",
    criterion: str | Objective = DEFAULT_CRITERION,
    scale: bool = False,
    seed: int = 0,
    **settings: Any,
) -> dict[int, Model]:
    """Return the Pareto front of size against error: each model has a lower error than every smaller one.

    Parameters
    ----------
    u : array-like or None
        The inputs, as for `fit`.
    y : array-like
        The output, as for `fit`.
    max_terms : int or None, default None
        The maximum model size on the front.
    algorithm : str, default "exact"
        The name of a search. With `exact`, a model is `certified` if no model of up to its size has a lower error.
    criterion : str or Objective, default "ebic"
        A name or an instance. All information criteria have the front of the SSE, and differ only in `score`.
    scale : bool, default False
        Map each signal to [-1, 1] first.
    seed : int, default 0
        The seed of the random numbers.
    **settings
        Settings of the candidate terms, the algorithm and the criterion. `ny`, `nu` and `degree` are not chosen from
        the data here.

    Returns
    -------
    dict of int to Model
        The models, with least-squares coefficients, by their number of terms.

    Examples
    --------
    >>> import numpy as np
    >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
    >>> front = fit_front(u, np.roll(u, 1) ** 2 + 0.2 * np.roll(u, 2), ny=2, nu=2, degree=2)
    >>> {size: (model.terms, model.certified) for size, model in front.items()}
    {1: ((u(t-1)^2,), True), 2: ((u(t-2), u(t-1)^2), True)}
    """
    search = get_builtin_option("algorithm", algorithm).component
    if not hasattr(search, "search"):
        raise NarxsweepError(f"algorithm={algorithm} chooses one model. For a front, use a search such as exact.")
    key_groups = get_parameters(TermSettings), list_settings("criterion", criterion), get_parameters(search)
    term_settings, criterion_settings, search_settings = (
        {k: v for k, v in settings.items() if k in keys} for keys in key_groups
    )
    for key in settings.keys() - {*term_settings, *criterion_settings, *search_settings}:
        raise create_unknown_name_error("keyword for fit_front:", key, [name for keys in key_groups for name in keys])
    max_terms = validate_value("max_terms", Count | None, max_terms)
    implied = {key: value for key, value in {"max_terms": max_terms, "front": True}.items() if key in key_groups[2]}
    search_settings = validate_settings(search, "algorithm", implied | search_settings)
    terms, preprocessing = (
        build_component(TermSettings, "terms", term_settings),
        build_component(Preprocessing, "preprocessing", {"scale": scale}),
    )
    stream, seed = (
        compute_stream_key(algorithm, select_id_settings(search, search_settings)),
        validate_value("seed", Whole, seed),
    )
    with limit_blas_threads():
        design = Design.from_dataset(Dataset(as_signals(u, y)), terms, preprocessing)
        if design.candidates.noise_lags:
            raise NarxsweepError("A front holds least-squares models, so it cannot have noise terms; leave out ne.")
        problem = Problem(design, *create_criterion(criterion, criterion_settings))
        _, outcome, evaluator = run_search(problem, search(**search_settings), stream, seed)
        front = evaluator.front().get_pareto_front(problem.get_max_size(max_terms=max_terms))
        return {
            size: replace(
                fit_subset(problem, front.columns(index).tolist()),
                criterion=problem.criterion_name,
                algorithm=algorithm,
                certified=size <= (outcome.front_proved_size or 0),
            )
            for index, size in enumerate(front.sizes.tolist())
        }
