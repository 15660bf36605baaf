"""The ids of problems, variants and runs, and the component versions that determine which ids are superseded.

Both are computed from the records that a results directory stores, which are those of `Choice.record`.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from narxsweep.utils.registry import get_stable_name

Record = Mapping[str, Any]

# Each component of a problem or variant, as "kind name", with its revision and a hash of its content.
ComponentVersions = dict[str, tuple[int, str]]
# The kinds, in the order in which their current versions are resolved: most general first.
COMPONENT_KINDS = (
    "dataset",
    "preprocessing",
    "criterion",
    "algorithm",
    "estimator",
    "refinement",
    "file",
    "dependencies",
    "data",
    "definition",
)

REFINEMENT_REVISION = 2  # incremented when `refine=true` starts to give different coefficients
# `Exact.revision`, repeated here so that reading a directory need not load Numba. Earlier proofs are not trusted.
REFERENCE_REVISION = 3
STREAM_REVISION = 2  # in revision 1, a run's random stream did not depend on its data
TRACKED_GROUPS = ("preprocessing", "estimator", "criterion", "algorithm")  # for a data set, its values are hashed
PATH_SETTINGS = ("path", "test_path")

_ENCODER = json.JSONEncoder(sort_keys=True, default=str)


def compute_digest(*parts: Any) -> str:
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:16]


def compute_design_id(dataset: Record, data_id: str, terms: Record, preprocessing: Record, window: int = 0) -> str:
    # A problem's id depends on the data's values, not on a file's path or the code that generated them.
    non_path_settings = {key: value for key, value in dataset["settings"].items() if key not in PATH_SETTINGS}
    parts = dataset["name"], non_path_settings, data_id, terms["settings"], _normalise_target(preprocessing)
    return compute_digest(*parts, *_get_optional(dataset, "revision"), *[{"window": window}] * bool(window))


def get_method_group(variant_config: Record) -> str:
    """Return the group of the component that a variant runs: `algorithm` for `polynomial`, and else `estimator`."""
    return "estimator" if "estimator" in variant_config else "algorithm"


def compute_problem_id(config: Record) -> str:
    if "criterion" not in config:  # a task alone, for the estimators that take no candidates
        return compute_digest(config["design_id"])
    return compute_digest(
        config["design_id"], _normalise_target(config["criterion"]), *_get_optional(config, "noise_model")
    )


def compute_variant_id(config: Record) -> str:
    if "estimator" in config:
        return compute_digest(config)
    algorithm = _normalise_target(config["algorithm"])
    revisions = [algorithm.pop("revision")] if "revision" in algorithm else []
    refinement = [{"refinement": config["refinement"]}] if "refinement" in config else []
    return compute_digest(
        algorithm, config["refine"], config["budget"], *revisions, *refinement, *_get_optional(config, "streams")
    )


def get_simulation_id(dataset: Record) -> str:
    """Return the id of simulated data. Its last digits depend on the processor, so its definition is hashed instead.

    The probe changes if a NumPy release changes its distributions' algorithms.
    """
    return compute_digest(dataset["settings"], dataset.get("revision", 1), _probe_generator())


@cache
def _probe_generator() -> list[float]:
    rng = np.random.default_rng(0)
    draws = [
        rng.random(2),
        rng.standard_normal(2),
        rng.standard_t(3, 2),
        rng.integers(999, size=2),
        rng.choice(999, 2, False),
    ]
    return np.concatenate(draws).round(6).tolist()


def add_versions(base_id: str, versions: Mapping[str, str]) -> str:
    """Append to an id the names of its dependency versions, which are given by code hash. The first name is empty."""
    return "-".join([base_id.partition("-")[0], *sorted(filter(None, versions.values()))])


def get_dependency_components(versions: Mapping[str, str]) -> ComponentVersions:
    return {f"dependencies {code}": (0, name) for code, name in versions.items()}


def compute_run_id(problem: str, variant: str, seed: int) -> str:
    return hashlib.sha256(f"{problem} {variant} {seed}".encode()).hexdigest()[:20]


def get_problem_components(identity: str, config: Record, data_id: str) -> ComponentVersions:
    dataset = config["dataset"]
    data = compute_digest(dataset["name"], dataset["settings"])
    parts = [part for part in ("preprocessing", "criterion") if part in config]
    others = [(config[part]["name"], config[part]["settings"]) for part in ("terms", *parts)]
    window = [{"window": config["window"]}] if "window" in config else []
    return {
        f"dataset {dataset['name']}": (_get_revision(dataset), str(dataset.get("revision", 1))),
        **{name: value for part in parts for name, value in _get_component_versions(part, config[part]).items()},
        f"data {data}": (0, data_id),
        f"definition {compute_digest(data, others, config.get('noise_model'), *window)}": (0, identity),
    }


def get_variant_components(identity: str, config: Record) -> ComponentVersions:
    if estimator := config.get("estimator"):
        definition = compute_digest("estimator", estimator["name"], estimator["settings"])
        return _get_component_versions("estimator", estimator) | {f"definition {definition}": (0, identity)}
    algorithm = config["algorithm"]
    definition = compute_digest(algorithm["name"], algorithm["settings"], config["refine"], config["budget"])
    versions = _get_component_versions("algorithm", algorithm) | {f"definition {definition}": (0, identity)}
    return versions | ({"refinement": (config.get("refinement", 1), "")} if config["refine"] else {})


def _get_component_versions(group: str, record: Record) -> ComponentVersions:
    name = f"{group} {record['name']}"
    code = f"{_normalise_target(record)['_target_']} {record.get('code', '')} {record.get('revision', 1)}"
    files = {f"file {file} of {name}": (0, content) for file, content in record.get("files", {}).items()}
    return {name: (_get_revision(record), code), **files}


def _get_revision(record: Record) -> int:
    """Return the revision for ordering. A non-integer revision still changes the id, but is ordered as 1."""
    return revision if isinstance(revision := record.get("revision", 1), int) else 1


def _normalise_target(record: Record) -> dict[str, Any]:
    return {**record, "_target_": get_stable_name(record["_target_"])}


def _get_optional(record: Record, key: str) -> list[Any]:
    return [record[key]] if key in record else []
