"""Validation of a component's settings against its signature.

A component is a class or function whose keyword parameters are its settings: an algorithm, a
criterion, a data set, a preprocessing variant. Its annotations define the valid values.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, cast, get_args, get_origin

from annotated_types import Ge, Gt, Le, Lt

from narxsweep.errors import NarxsweepError, create_unknown_name_error

MAX_COUNT = 10**15
MAX_POPULATION = 10_000

Count = Annotated[int, Ge(1), Le(MAX_COUNT)]
Whole = Annotated[int, Ge(0), Le(MAX_COUNT)]
Finite = Annotated[float, Gt(-1e300), Lt(1e300)]
Positive = Annotated[float, Gt(0), Lt(1e300)]
NonNegative = Annotated[float, Ge(0), Lt(1e300)]
Probability = Annotated[float, Ge(0), Le(1)]
Fraction = Annotated[float, Gt(0), Lt(1)]

# Marks a setting, as in `Annotated[bool, NEUTRAL_DEFAULT]`, whose default behaves as if the setting did not exist.
# At that default it enters no id and no random stream, so adding it to a component does not invalidate stored results.
NEUTRAL_DEFAULT = object()


@cache
def get_parameters(component: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the keyword parameters of `component`, by name."""
    all_parameters = inspect.signature(component, eval_str=True).parameters
    return {name: p for name, p in all_parameters.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


@cache
def get_defaults(component: Callable[..., Any]) -> Mapping[str, Any]:
    return {name: p.default for name, p in get_parameters(component).items() if p.default is not p.empty}


def select_id_settings(component: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that enter an id: all except those at a neutral default, and those that have no effect."""
    neutral = _get_neutral_defaults(component)
    if list_unused := getattr(component, "list_unused_settings", None):
        settings = {name: value for name, value in settings.items() if name not in list_unused(settings)}
    return {name: value for name, value in settings.items() if name not in neutral or value != neutral[name]}


@cache
def _get_neutral_defaults(component: Callable[..., Any]) -> Mapping[str, Any]:
    marked = (
        p for p in get_parameters(component).values() if NEUTRAL_DEFAULT in getattr(p.annotation, "__metadata__", ())
    )
    return {parameter.name: parameter.default for parameter in marked}


def validate_value(label: str, annotation: Any, value: object) -> Any:
    """Return `value` converted to the type `annotation`, or raise NarxsweepError with the violated constraint."""
    if annotation is inspect.Parameter.empty:
        return value
    try:
        converted = _get_type_adapter(annotation).validate_python(value)
    except ValueError as error:  # pydantic's ValidationError is one
        if get_origin(annotation) is Literal:
            raise create_unknown_name_error(label, value, get_args(annotation)) from None
        reason = cast(Any, error).errors()[0]["msg"].replace("Input should", "it should")
        raise NarxsweepError(f"{label}={value} is not possible: {reason}.") from None
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise NarxsweepError(f"{label}={value} is not possible: it should be a number.")
    return converted


def validate_settings(component: Callable[..., Any], label: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return all settings of `component`: its defaults, updated with the validated `overrides`."""
    known_parameters = get_parameters(component)
    settings = dict(get_defaults(component))
    for name, value in overrides.items():
        if name not in known_parameters:
            raise create_unknown_name_error(
                "setting", f"{label}.{name}", [f"{label}.{other}" for other in known_parameters]
            )
        if name not in settings or value is not settings[name]:
            settings[name] = validate_value(f"{label}.{name}", known_parameters[name].annotation, value)
    if missing := [name for name in known_parameters if name not in settings]:
        raise NarxsweepError(f"{label}.{missing[0]} needs a value.")
    return {name: settings[name] for name in known_parameters}


def build_component[Component](
    component: Callable[..., Component], label: str, overrides: Mapping[str, Any]
) -> Component:
    return component(**validate_settings(component, label, overrides))


@cache
def _get_type_adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and not needed for default settings

    return TypeAdapter(annotation, config={"arbitrary_types_allowed": True})
