"""The built-in components. The files in `conf/` are the only list of them.

Ids and stored records name a component by its `get_stable_name`, so moving its class changes no id.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import yaml

from narxsweep.errors import create_unknown_name_error

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
CONF, SWEEPS = _ROOT / "conf", _ROOT / "sweeps"

# Components that were released before 0.5 keep the name under which their ids were first hashed.
_RELEASED_NAMES = {
    "algorithm/abc": "narxsweep.search.algorithms.abc.BeeColony",
    "algorithm/bpso": "narxsweep.search.algorithms.bpso.ParticleSwarm",
    "algorithm/dma": "narxsweep.search.algorithms.dma.DeterministicMutation",
    "algorithm/exact": "narxsweep.search.algorithms.exact.Exact",
    "algorithm/exchange": "narxsweep.search.algorithms.exchange.Exchange",
    "algorithm/floating": "narxsweep.search.algorithms.floating.FloatingSearch",
    "algorithm/iofr": "narxsweep.search.algorithms.iofr.IterativeOFR",
    "algorithm/lasso": "narxsweep.search.algorithms.lasso.LassoPath",
    "algorithm/mga": "narxsweep.search.algorithms.mga.ModifiedGA",
    "algorithm/nsga2": "narxsweep.search.algorithms.nsga2.NSGA2",
    "algorithm/ramss": "narxsweep.search.algorithms.ramss.RaMSS",
    "algorithm/random": "narxsweep.search.algorithms.random.RandomSearch",
    "algorithm/sga": "narxsweep.search.algorithms.sga.SimpleGA",
    "algorithm/validated": "narxsweep.search.algorithms.validated.Validated",
    "criterion/aic": "narxsweep.search.criteria.AIC",
    "criterion/aicc": "narxsweep.search.criteria.AICc",
    "criterion/bic": "narxsweep.search.criteria.BIC",
    "criterion/cv": "narxsweep.search.objectives.CrossValidation",
    "criterion/ebic": "narxsweep.search.criteria.EBIC",
    "criterion/fpe": "narxsweep.search.criteria.FPE",
    "criterion/free_run": "narxsweep.search.objectives.FreeRun",
    "criterion/penalty": "narxsweep.search.criteria.Penalty",
    "criterion/press": "narxsweep.search.objectives.PRESS",
    "criterion/sse": "narxsweep.search.criteria.SSE",
    "preprocessing/none": "narxsweep.data.preprocessing.Preprocessing",
}
# Further names that stored records and users' option files may have.
_ALIASES = {
    "narxsweep.fitting.validated.Validated": "algorithm/validated",
    "narxsweep.sweep.executors.ExecutorSettings": "executor/auto",
}


class BuiltinOption(NamedTuple):
    """A class or function, the settings that its file gives it and, for a data set, its usual candidate terms."""

    component: Callable[..., Any]
    settings: dict[str, Any]
    terms: dict[str, Any]


@cache
def list_builtin_names(group: str) -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (CONF / group).glob("*.yaml")))


def get_builtin_option(group: str, name: str) -> BuiltinOption:
    if group in ("algorithm", "estimator") and (target := get_library_target(group, name)):
        return BuiltinOption(resolve_name(target), {}, {})
    if name not in list_builtin_names(group):
        raise create_unknown_name_error(group, name, list_builtin_names(group))
    return _load_option(group, name)


def get_library_target(group: str, name: str) -> str | None:
    """Return the import path of the adapter for another library's class, if `name` is one, as `pymoo.GA` is."""
    if group == "algorithm" and re.fullmatch(r"(niapy|pymoo)\.[^\W_]\w*", str(name)):
        return f"narxsweep.search.libraries.{name}"
    if group == "estimator" and (match := re.fullmatch(r"(sysidentpy|fastcan|sklearn)\.([^\W_][\w.]*)", str(name))):
        return f"narxsweep.estimators.adapters.{match[1]}.{match[2].replace('.', '__')}"
    return None


@cache
def get_stable_name(target: str) -> str:
    """Return the name that ids hash for a `_target_`: for a built-in component its registry name, else `target`."""
    path = get_import_path(target)
    keys = [key for key, each in _read_targets().items() if each == path and not key.startswith("dataset/")]
    return next((_RELEASED_NAMES[key] for key in keys if key in _RELEASED_NAMES), keys[0] if keys else path)


def get_import_path(target: str) -> str:
    """Return where a component is now, given its stable name or any import path that it has had."""
    key = _ALIASES.get(target) or next((key for key, name in _RELEASED_NAMES.items() if name == target), target)
    return _read_targets().get(key, target)


def list_builtin_targets() -> set[str]:
    return set(_read_targets().values())


@cache
def _read_targets() -> dict[str, str]:
    """Return each option's import path by its registry name, such as `algorithm/abc`."""
    paths = sorted(CONF.glob("*/*.yaml"))
    matches = (re.search(r"^_target_: (\S+)", path.read_text("utf-8"), re.MULTILINE) for path in paths)
    return {f"{path.parent.name}/{path.stem}": match[1] for path, match in zip(paths, matches, strict=True) if match}


@cache
def _load_option(group: str, name: str) -> BuiltinOption:
    settings = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    component, terms = resolve_name(settings.pop("_target_")), settings.pop("terms", {})
    return BuiltinOption(component, settings, terms)
