"""The criterion and the algorithm that a call of `fit` names or passes."""

from collections.abc import Collection
from typing import Any

from narxsweep.errors import NarxsweepError
from narxsweep.search.criteria import Criterion
from narxsweep.search.evaluator import Algorithm
from narxsweep.search.objectives import Objective
from narxsweep.search.run import compute_stream_key
from narxsweep.utils.registry import get_builtin_option
from narxsweep.utils.settings import build_component, get_parameters, select_id_settings, validate_settings

DEFAULT_ALGORITHM = "validated"
DEFAULT_SEARCH = "exchange"  # of `polynomial`, and for the objectives that `validated` cannot minimise
DEFAULT_CRITERION = "ebic"


def selects_model(algorithm: object) -> bool:
    """Return True for an algorithm, or its class, that has `select` in place of `search`.

    Such an algorithm also chooses the noise model and the coefficients, and may overrule the criterion.
    """
    return callable(getattr(algorithm, "select", None)) and not hasattr(algorithm, "search")


def require_algorithm(algorithm: object, name: str) -> None:
    if isinstance(algorithm, type):
        raise NarxsweepError(f"`algorithm` needs an instance, not a class: pass {algorithm.__name__}().")
    if not (selects_model(algorithm) or callable(getattr(algorithm, "search", None))):
        raise NarxsweepError(f"{name} needs a method search(self, evaluator, rng).")


def require_compatible(algorithm: object, algorithm_name: str, objective_class: object, objective_name: str) -> None:
    if selects_model(algorithm) and not _is_criterion(objective_class):
        raise NarxsweepError(
            f"algorithm={algorithm_name} needs an information criterion, which {objective_name} is not. "
            "Use a search, such as exchange."
        )


def get_default_algorithm(criterion: str | Objective) -> str:
    is_instance = isinstance(criterion, Objective)
    objective_class = type(criterion) if is_instance else get_builtin_option("criterion", str(criterion)).component
    return DEFAULT_ALGORITHM if _is_criterion(objective_class) else DEFAULT_SEARCH


def resolve_algorithm(estimator_name: str, algorithm: str | Algorithm | None) -> str | Algorithm | None:
    """Return `algorithm`, or the estimator's default for it. None stands for the default method."""
    uses_problem = getattr(get_builtin_option("estimator", estimator_name).component, "uses_problem", False)
    return DEFAULT_SEARCH if algorithm is None and uses_problem else algorithm


def list_settings(group: str, component: object) -> Collection[str]:
    """Return the names of the settings that `fit` passes to a component. An instance takes none."""
    return get_parameters(get_builtin_option(group, component).component) if isinstance(component, str) else ()


def create_estimator(name: str, settings: dict[str, Any]) -> Any:
    component = get_builtin_option("estimator", name).component
    if unknown := [key for key in settings if key not in get_parameters(component)]:
        valid = ", ".join(get_parameters(component)) or "none"
        raise NarxsweepError(f"estimator={name} takes no `{unknown[0]}`. Its settings are: {valid}.")
    return build_component(component, "estimator", settings)


def create_algorithm(algorithm: str | Algorithm, settings: dict[str, Any]) -> tuple[Any, str, int]:
    """Return the algorithm, its name, and its part of the random stream's key."""
    if isinstance(algorithm, str):
        component = get_builtin_option("algorithm", algorithm).component
        settings = validate_settings(component, "algorithm", settings)
        return component(**settings), algorithm, compute_stream_key(algorithm, select_id_settings(component, settings))
    name = type(algorithm).__name__
    require_algorithm(algorithm, f"algorithm={name}")
    if settings:
        raise NarxsweepError(f"`{next(iter(settings))}` cannot be set on an instance; pass it to {name}().")
    return algorithm, name, compute_stream_key(name, {})


def create_criterion(criterion: str | Objective, settings: dict[str, Any]) -> tuple[Objective, str]:
    """Return the criterion and its name."""
    if isinstance(criterion, Objective):
        return criterion, type(criterion).__name__
    return build_component(get_builtin_option("criterion", criterion).component, "criterion", settings), criterion


def _is_criterion(objective_class: object) -> bool:
    """A user's factory function also passes, since its result is not known yet."""
    return not isinstance(objective_class, type) or issubclass(objective_class, Criterion)
