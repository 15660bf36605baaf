"""`narxsweep.compute_landscape`: from signals to the landscape of a criterion."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from annotated_types import Ge, Le

from narxsweep.data.in_memory import as_signals
from narxsweep.data.signals import Dataset
from narxsweep.estimators.components import DEFAULT_CRITERION, create_criterion, list_settings
from narxsweep.models.arguments import Samples
from narxsweep.preprocessing.splitting import Preprocessing
from narxsweep.search.design import Design
from narxsweep.search.landscape.analysis import DEFAULT_SAMPLES, analyse_landscape
from narxsweep.search.landscape.result import Landscape
from narxsweep.search.objectives import Objective
from narxsweep.search.problem import Problem
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.progress import report_progress
from narxsweep.utils.settings import Whole, build_component, validate_value


def compute_landscape(
    u: Samples,
    y: Samples,
    *,
    ny: int | Sequence[int] = 2,
    nu: int | Sequence[int | Sequence[int]] = 2,
    degree: int | Sequence[int] | Mapping[str, int] = 2,
    criterion: str | Objective = DEFAULT_CRITERION,
    scale: bool = False,
    exact: bool | None = None,
    n_samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    **settings: Any,
) -> Landscape:
    """Describe how hard it is to search the subsets of the candidate terms, and how certain each term is.

    Parameters
    ----------
    u : array-like or None
        The inputs, as for `fit`.
    y : array-like
        The output.
    ny : int or list of int, default 2
        The number of output lags, or the lags.
    nu : int or list, default 2
        The number of lags of every input, or an entry per input.
    degree : int, list of int or dict, default 2
        The maximum number of factors in a term, or each signal's maximum power.
    criterion : str or Criterion, default "ebic"
        An information criterion. Under `bic`, the inclusion probabilities approximate a posterior with a uniform prior.
    scale : bool, default False
        Map each signal to [-1, 1] first.
    exact : bool or None, default None
        Whether to score every subset, which takes at most 25 candidates. None does so up to 22. Sampling takes 500.
    n_samples : int, default 8000
        The number of sampled subsets, from 1,000 to 100,000, with one descent for every 40. Up to 12 times as many are
        drawn, until each probability's standard error is below 0.007.
    seed : int, default 0
        The seed of the sampling.
    **settings
        Other settings of the candidates, such as `constant` or `include`, and those of the criterion.

    Returns
    -------
    Landscape

    Examples
    --------
    >>> import narxsweep
    >>> landscape = compute_landscape(None, narxsweep.load_dataset("s6").signals)
    >>> landscape.is_exact, landscape.local_optima["terms"][0]
    (True, ['y(t-2)', 'u(t-2)', 'y(t-2)*u(t-2)'])
    """
    own = {key: settings.pop(key) for key in list_settings("criterion", criterion) if key in settings}
    terms = build_component(TermSettings, "terms", {"ny": ny, "nu": nu, "degree": degree} | settings)
    preprocessing = build_component(Preprocessing, "preprocessing", {"scale": scale})
    problem = Problem(
        Design.from_dataset(Dataset(as_signals(u, y)), terms, preprocessing), *create_criterion(criterion, own)
    )
    n_samples = validate_value("n_samples", Annotated[int, Ge(1000), Le(10**5)], n_samples)
    with report_progress():
        return analyse_landscape(
            problem, validate_value("exact", bool | None, exact), n_samples, validate_value("seed", Whole, seed)
        )
