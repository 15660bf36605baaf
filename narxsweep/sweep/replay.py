"""Rebuilding a stored problem, and running a stored run again."""

import ast
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from narxsweep.data.signals import Dataset
from narxsweep.datasets.simulated import simulate
from narxsweep.errors import NarxsweepError, NarxsweepWarning
from narxsweep.estimators.fit_result import build_result_model, run_algorithm
from narxsweep.estimators.task import fit_task
from narxsweep.search.design import Design
from narxsweep.search.problem import Problem
from narxsweep.search.run import compute_stream_key, create_random_stream, get_realisation_key
from narxsweep.sweep import identity
from narxsweep.sweep.config.options import Choice
from narxsweep.sweep.config.targets import import_target, load_component
from narxsweep.sweep.execution.result_rows import build_problem
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.manifest import read_manifest
from narxsweep.sweep.storage.sweep_record import SweepRecord
from narxsweep.sweep.user_code import dependencies as deps
from narxsweep.sweep.user_code.code_store import load_legacy_source, load_source
from narxsweep.sweep.user_code.importing import UserModules
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.sources import SourceFile, hash_bytes
from narxsweep.terms.candidates import TermSettings
from narxsweep.utils.registry import get_import_path, list_builtin_targets
from narxsweep.utils.settings import get_defaults
from narxsweep.utils.threads import limit_blas_threads

Row = Mapping[str, Any]

DESIGN_PARTS = ("dataset", "terms", "preprocessing")
COMPONENT_PARTS = (*DESIGN_PARTS, "estimator", "criterion", "algorithm")
STORED_SCRIPT = "narxsweep_stored_script"  # the module name of a copy of `__main__`


def load_stored_problem(problem: Row) -> Problem:
    """Rebuild a problem whose data and criterion are built in."""
    config = json.loads(problem["config"])
    if get_import_path(target := config["criterion"]["_target_"]) not in list_builtin_targets():
        raise NarxsweepError(f"The problem's criterion is your own code, {target}, which is not run here.")
    criterion = _make_choice("criterion", config["criterion"], target)
    return build_problem(load_stored_design(problem), criterion, config.get("noise_model"))


def load_stored_design(problem: Row) -> Design:
    """Load a problem's data again, and check that it has not changed. Only built-in components are run."""
    return build_design(problem, _make_builtin_choices(problem, DESIGN_PARTS))


def load_stored_dataset(problem: Row) -> Dataset:
    """Like `load_stored_design`, but without preprocessing."""
    return _build_dataset(problem, _make_builtin_choices(problem, ["dataset"])["dataset"])


def _make_builtin_choices(problem: Row, parts: Sequence[str]) -> dict[str, Choice]:
    config = json.loads(problem["config"])
    targets = {get_import_path(config[part]["_target_"]) for part in parts if part != "terms"}
    if user_targets := targets - list_builtin_targets():
        raise NarxsweepError(
            f"The problem's data comes from your own code, {user_targets.pop()}, which is not run here."
        )
    return {part: _make_choice(part, config[part], config[part]["_target_"]) for part in parts}


def replay(problem: Row, run: Row, directory: Location) -> Any:
    """Repeat a run with its problem, settings and seed, and with the stored copy of the user's code."""
    config = json.loads(problem["config"]) | json.loads(run["variant_config"])
    sweep = find_planning_sweep(read_manifest(directory), run["problem_id"], run["variant_id"])
    with restore_choices(config, sweep, directory.resolve()) as choices, limit_blas_threads():
        design, group = build_design(problem, choices), identity.get_method_group(config)
        method, key = choices[group], compute_stored_stream_key(config, design)
        if group == "estimator":
            return fit_task(method.build(), design, run["seed"], create_random_stream(key, run["seed"]))
        search_problem = build_problem(design, choices["criterion"], config.get("noise_model"))
        result = run_algorithm(search_problem, method.build(), key, run["seed"], config["budget"], config["refine"])
        return build_result_model(result, method.name, config["refine"])


def find_planning_sweep(sweeps: Sequence[SweepRecord], problem_id: str, variant_id: str) -> SweepRecord | None:
    """Return the latest sweep that has both the problem and the variant."""
    return next(
        (sweep for sweep in sweeps[::-1] if variant_id in sweep.variants and problem_id in sweep.problems), None
    )


def compute_stored_stream_key(config: Row, design: Design) -> int:
    """Return the key of a stored run's random stream. In formats 1 and 2 it does not depend on the data."""
    group = identity.get_method_group(config)
    key = compute_stream_key(config[group]["name"], config[group]["settings"])
    if "streams" in config or group == "estimator":
        key ^= get_realisation_key(design.signals, config["preprocessing"]["settings"].get("resample"))
    return key


def build_design(problem: Row, choices: Mapping[str, Choice]) -> Design:
    source, terms, preprocessing = (choices[part] for part in DESIGN_PARTS)
    window = json.loads(problem["config"]).get("window", 0)
    return Design.from_dataset(_build_dataset(problem, source), terms.build(), preprocessing.build(), window)


def _build_dataset(problem: Row, source: Choice) -> Dataset:
    dataset: Dataset = source.build()
    data_ids = [dataset.fingerprint, source.component is simulate and identity.get_simulation_id(source.record)]
    if problem["data_id"] not in data_ids:
        raise NarxsweepError(f"The data of {problem['dataset']} has changed since this problem was run.")
    return dataset


@contextmanager
def restore_choices(config: Row, sweep: SweepRecord | None, directory: Location) -> Iterator[dict[str, Choice]]:
    """Yield the choices of `config`, in the sweep's working directory and with its code, as far as those remain."""
    records = {part: config[part] for part in COMPONENT_PARTS if part in config}
    if not (codes := {record["code"] for record in records.values() if "code" in record}):
        yield {part: _make_choice(part, record, record["_target_"]) for part, record in records.items()}
        return
    copies = {code: _load_copy(code, sweep, directory) if sweep else {} for code in codes}
    sources = {name: file for copy in copies.values() for name, file in copy.items()}
    roots = [Path(file.path).parent for name, file in sources.items() if Path(file.path).stem == name]
    observer = ReadObserver(UserModules([Path.cwd(), *roots], sources))
    with ExitStack() as stack:
        if sweep and sources:
            files = ", ".join(sorted({Path(file.path).name for file in sources.values()}))
            message = f"The replay is about to run the stored copy of your code: {files}."
            warnings.warn(message, NarxsweepWarning, stacklevel=5)
            if Path(sweep.working_directory).is_dir():  # the code may open files by relative paths
                stack.enter_context(chdir(sweep.working_directory))
        stack.enter_context(observer.activate())
        yield {
            part: _restore_choice(part, record, copies.get(record.get("code", ""), {}), sweep, observer)
            for part, record in records.items()
        }


def _load_copy(code: str, sweep: SweepRecord, directory: Location) -> dict[str, SourceFile]:
    """Return the stored modules of one component. A notebook has none, nor has a script that an import would run."""
    modules, is_legacy = {}, False
    for name, entry in sweep.user_code.get(code, {}).items():
        is_legacy = isinstance(entry, str)
        source = load_legacy_source(directory, code, name) if is_legacy else load_source(entry[1], entry[0])
        if source is None:
            return {}
        modules[name] = SourceFile(entry if is_legacy else entry[0], source)
    if is_legacy and _hash_as_format_2(modules) != code:
        return {}
    if script := modules.pop("__main__", None):
        tests = (ast.unparse(node.test) for node in ast.parse(script.source).body if isinstance(node, ast.If))
        return modules | {STORED_SCRIPT: script} if any("'__main__'" in test for test in tests) else {}
    return modules


def _restore_choice(
    part: str, record: Row, copy: dict[str, SourceFile], sweep: SweepRecord | None, observer: ReadObserver
) -> Choice:
    target, version = record["_target_"], sweep and sweep.dependencies.get(record.get("code", ""))
    root = version.root if version else ""
    if target.startswith("__main__.") and STORED_SCRIPT in copy:
        target = target.replace("__main__", STORED_SCRIPT, 1)
    elif "code" in record and (not copy or target.startswith("__main__.")):
        code = load_component(target, observer)[1]
        if code is None or record["code"] not in (code.hash, _hash_as_format_2(code.sources)):
            raise NarxsweepError(
                f"The code of {target} has changed since this was run, and this machine has no usable copy of it."
            )
        root = code.root
    if version and (key := deps.find_changed(version.hashes, observer.modules, root)):
        raise NarxsweepError(f"{target} reads {deps.describe_key(key, root)}, which has changed since this was run.")
    directories = {Path.cwd(), *(Path(file.path).parent for file in copy.values())}
    for name, hashes in record.get("files", {}).items():  # format 2 names a file without its directory
        paths = (path for each in directories for path in (each / name, *each.glob(f"*/{Path(name).name}")))
        if not any(path.is_file() and hash_bytes(path.read_bytes()) in hashes for path in paths):
            raise NarxsweepError(f"{target} reads the file {name}, which has changed since this was run.")
    return _make_choice(part, record, target)


def _hash_as_format_2(sources: Mapping[str, SourceFile]) -> str:
    return hash_bytes(b"".join(file.source for file in sources.values()))


def _make_choice(part: str, record: Row, target: str) -> Choice:
    component = TermSettings if part == "terms" else import_target(target)
    return Choice(
        record["name"], record["_target_"], component, None, {**get_defaults(component), **record["settings"]}
    )
