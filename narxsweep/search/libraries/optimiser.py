"""Adapters that expose a library's optimiser class as an algorithm, with the class's keywords as settings."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Any, ClassVar

from narxsweep.errors import NarxsweepError, create_unknown_name_error
from narxsweep.utils.extras import import_extra
from narxsweep.utils.settings import Count

MAX_EVALUATIONS_PARAMETER = Parameter("max_evaluations", Parameter.KEYWORD_ONLY, default=30_000, annotation=Count)
KEYWORD_KINDS, SCALAR_TYPES = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY), (int, float, str, type(None))
# Parameters that each run sets itself, or that only affect the display.
EXCLUDED_PARAMETERS = (
    "self",
    "seed",
    "ref_dirs",
    "verbose",
    "save_history",
    "callback",
    "callbacks",
    "display",
    "output",
)
MAX_COST = 1e100  # replaces infinity, which the libraries' arithmetic would turn into NaN


class LibraryOptimiser:
    """Minimises over [0, 1] for each candidate. A term is selected if its coordinate exceeds 0.5."""

    optimiser: ClassVar[type]
    revision: ClassVar[str]  # the library and its version, which are hashed into the ids

    evaluation_seconds: ClassVar[float] = 1e-4

    def __init__(self, max_evaluations: int = MAX_EVALUATIONS_PARAMETER.default, **settings: Any) -> None:
        self.max_evaluations = max_evaluations
        self.settings = {name: value for name, value in settings.items() if value is not None}
        try:
            self.build(seed=0)
        except Exception as error:  # the library may raise anything
            raise NarxsweepError(f"{type(self).__name__} of {self.revision} rejected its settings: {error}") from error

    def expected_evaluations(self, n_candidates: int) -> float:
        return self.max_evaluations

    def build(self, seed: int) -> Any:
        """Return an instance of the library's optimiser."""
        raise NotImplementedError


def create_adapter(
    base: type[LibraryOptimiser], library: str, name: str, find_classes: Callable[[], Mapping[str, type]]
) -> type:
    """Return a subclass of `base` that wraps the library's class `name`."""
    if name.startswith("_"):  # such as the import system's lookup of `__path__`
        raise AttributeError(name)
    import_extra(library, extra=library, purpose=f"The optimiser {name}")
    installed = f"{library} {version(library)}"
    if name not in (classes := find_classes()):
        raise create_unknown_name_error(f"optimiser of {library}:", name, sorted(classes))
    members = {"__module__": base.__module__, "optimiser": classes[name], "revision": installed}
    summary = f"{name} from {installed}."
    return type(name, (base,), members | {"__signature__": _build_signature(classes[name]), "__doc__": summary})


def _build_signature(optimiser: type) -> Signature:
    """Return a signature of the required and scalar-default keywords. Inherited ones default to None."""
    settings: dict[str, Parameter] = {}
    for parent in optimiser.__mro__:
        parameters = signature(parent.__init__).parameters.values()  # type: ignore[misc]
        for parameter in parameters:
            is_required = (
                parent is optimiser and parameter.default is Parameter.empty and parameter.kind in KEYWORD_KINDS
            )
            if parameter.name not in EXCLUDED_PARAMETERS and (
                is_required or isinstance(parameter.default, SCALAR_TYPES)
            ):
                default = parameter.default if parent is optimiser else None
                settings.setdefault(parameter.name, Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default))
        if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters):
            break
    return Signature([MAX_EVALUATIONS_PARAMETER, *settings.values()])
