"""Finding the class or function that a `_target_` names, in this package or in the user's own file."""

import importlib
from collections.abc import Callable
from traceback import TracebackException
from typing import Any

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.snapshot import UserCode
from narxsweep.utils.registry import get_import_path


def load_component(target: str, observer: ReadObserver) -> tuple[Callable[..., Any], UserCode | None]:
    """Import a component. Unless it is built in, also return its code."""
    if is_built_in(target):
        return import_target(target), None
    with observer.activate():
        component = import_target(target)
        return component, UserCode.from_component(component, target.rpartition(".")[0], observer)


def import_target(target: str) -> Callable[..., Any]:
    module_name, _, attribute = get_import_path(target).rpartition(".")
    try:
        component = getattr(importlib.import_module(module_name), attribute)
    except Exception as error:  # the user's module may raise anything
        raise NarxsweepError(f"Cannot load _target_ {target}: {describe_error(error)}") from error
    if not callable(component):
        raise NarxsweepError(f"_target_ {target} is not a class or a function.")
    return component


def is_built_in(target: str) -> bool:
    return get_import_path(target).startswith("narxsweep.")


def describe_error(error: BaseException) -> str:
    """Return an error and its chain of causes as one line that can be encoded as UTF-8."""
    texts: list[str] = []
    link: TracebackException | None = TracebackException.from_exception(error, limit=0, compact=True)
    cause: Any = error
    while link:
        text = " ".join(str(link).split())
        text = text if isinstance(cause, NarxsweepError) else f"{type(cause).__name__}: {text}"
        if not any(text in earlier for earlier in texts):  # a message may already quote its cause
            texts.append(text)
        link, cause = (link.__cause__, cause.__cause__) if link.__cause__ else (link.__context__, cause.__context__)
    return escape_surrogates("; caused by ".join(texts))


def escape_surrogates(text: str) -> str:
    """Return `text` with backslash escapes for what UTF-8 cannot encode, such as surrogates in a file name."""
    return text.encode(errors="backslashreplace").decode()
