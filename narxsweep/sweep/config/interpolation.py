"""`${...}` in a value. Plain references are replaced here, which is fast; OmegaConf evaluates resolvers."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.config.overrides import list_strings
from narxsweep.sweep.config.sweep_file import KeyPath

MISSING = "???"  # Hydra's mark for a value that must be overridden

_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(?:hydra:runtime\.choices\.)?(\.*)([\w.\[\]-]+)\s*\}")
# These would look their keys up in OmegaConf's config, which holds none of the sweep's.
_UNSUPPORTED = re.compile(r"\$\{\s*(oc\.select|oc\.dict|oc\.deprecated|hydra)[.:]")


def needs_resolving(value: Any) -> bool:
    return any("${" in text or text == MISSING for text in list_strings(value))


def find_references(value: Any, path: KeyPath) -> set[KeyPath]:
    """Return the keys that `value` refers to. Relative references are resolved against `path`."""
    return {_resolve_path(match, path) for text in list_strings(value) for match in _REFERENCE.finditer(text)}


class Interpolator:
    """Resolves values with a `lookup` function for keys. A resolver such as `now` is evaluated once per sweep."""

    def __init__(self, lookup: Callable[[KeyPath], Any]) -> None:
        self._lookup = lookup
        self._config = OmegaConf.create()
        self._evaluated: dict[str, Any] = {}

    def resolve(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, list):
            return [self.resolve(each, path) for each in value]
        if isinstance(value, dict):
            return {self.resolve(key, path): self.resolve(each, (*path, key)) for key, each in value.items()}
        if not isinstance(value, str):
            return value
        if value == MISSING:
            raise NarxsweepError(f"{'.'.join(map(str, path))} needs a value.")
        if (key := _parse_full_reference(value, path)) is not None:
            return self._lookup(key)
        if "\\$" in value or "${" in _REFERENCE.sub("", value):
            return self._evaluate(str(value), path)
        return str(_REFERENCE.sub(lambda match: str(self._lookup(_resolve_path(match, path))), value))

    def _evaluate(self, text: str, path: KeyPath) -> Any:
        arguments: dict[str, Any] = {}

        def replace_with_argument(match: re.Match[str]) -> str:
            arguments[name := f"argument{len(arguments)}"] = self._lookup(_resolve_path(match, path))
            return f"${{{name}}}"

        expression = _REFERENCE.sub(replace_with_argument, text)
        if (call := repr((expression, arguments))) not in self._evaluated:
            error_prefix = f"Cannot resolve {'.'.join(map(str, path))}={text}:"
            if unsupported := _UNSUPPORTED.search(expression):
                raise NarxsweepError(f"{error_prefix} the resolver {unsupported[1]} is not supported. Use ${{KEY}}.")
            if not OmegaConf.has_resolver("now"):
                setup_globals()
            try:
                for name, value in (*arguments.items(), ("value", expression)):
                    self._config[name] = value
                result = self._config.value
                self._evaluated[call] = OmegaConf.to_object(result) if OmegaConf.is_config(result) else result
            except OmegaConfBaseException as error:
                raise NarxsweepError(f"{error_prefix} {str(error).splitlines()[0]}") from None
        return self._evaluated[call]


@lru_cache(maxsize=1024)
def _parse_full_reference(text: str, path: KeyPath) -> KeyPath | None:
    return _resolve_path(match, path) if (match := _REFERENCE.fullmatch(text)) else None


def _resolve_path(reference: re.Match[str], path: KeyPath) -> KeyPath:
    dots, names = reference.groups()
    return (*(path[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", names))
