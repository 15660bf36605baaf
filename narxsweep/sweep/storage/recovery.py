"""Rebuilding sweep records from stored rows, for a manifest that is lost or has format 1 (no component versions)."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from narxsweep.sweep import identity
from narxsweep.sweep.planned_runs import RUN_KEYS, Block, deserialise_axis, merge_blocks
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.parts import list_parts
from narxsweep.sweep.storage.sweep_record import DETERMINISTIC, IGNORES_COST, DependencyVersion, SweepRecord
from narxsweep.sweep.user_code.dependencies import FILE, INCONSISTENT
from narxsweep.utils.registry import get_import_path

MAX_REVISION = 100
# Formats 1 and 2 store no tags, so those of the algorithms that were released with them are listed here.
_RELEASED_TAGS = {f"algorithm/{name}": [DETERMINISTIC] for name in ("dma", "exact", "floating", "iofr", "lasso")}
_RELEASED_TAGS["algorithm/validated"] = [IGNORES_COST]


def infer_tags(config: dict[str, Any]) -> dict[str, list[str]]:
    """Return the tags of each algorithm and estimator in the config of a sweep that stored none."""
    by_path = {get_import_path(name): tags for name, tags in _RELEASED_TAGS.items()}
    tags = {name: by_path.get(get_import_path(each["_target_"]), []) for name, each in config["algorithm"].items()}
    return tags | {name: [IGNORES_COST] for name in config.get("estimator", ())}


def upgrade_format_1(directory: Location, sweeps: Sequence[dict[str, Any]]) -> list[SweepRecord]:
    component_versions, records = _read_component_versions(directory)[0], []
    for sweep in sweeps:
        problems, variants = list(sweep["problems"]), sweep["variants"]
        block = Block(range(len(problems)), range(len(variants)), deserialise_axis(sweep["config"]["seed"]))
        sweep_versions = {key: component_versions[key] for key in (*problems, *variants) if key in component_versions}
        head = sweep["name"], sweep["generation"], sweep["config"], sweep["versions"]
        records.append(SweepRecord(*head, problems, variants, [block], sweep_versions))
    return records


def rebuild_sweeps(directory: Location) -> list[SweepRecord]:
    """Return one record for each part, which plans exactly its rows and started when the part was written."""
    component_versions, configs = _read_component_versions(directory)
    records = []
    for part in sorted(list_parts(directory / "runs").parts, key=lambda part: part.path.stat().st_mtime):
        cells = part.read(RUN_KEYS).group_by(RUN_KEYS[:2], use_threads=False).aggregate([("seed", "list")]).to_pydict()
        problems, variants = ({key: i for i, key in enumerate(dict.fromkeys(cells[name]))} for name in RUN_KEYS[:2])
        rows = zip(cells["problem_id"], cells["variant_id"], cells["seed_list"], strict=True)
        blocks = merge_blocks(Block([problems[p]], [variants[v]], sorted(set(seeds))) for p, v, seeds in rows)
        config: dict[str, Any] = {"algorithm": {}, "estimator": {}}
        names = {}
        for key in variants:
            group = identity.get_method_group(configs[key])
            names[key] = configs[key][group]["name"]
            config[group][names[key]] = {"_target_": configs[key][group]["_target_"]}
        record = SweepRecord(
            name=directory.resolve().name,
            started=part.path.stat().st_mtime,
            config=config,
            versions={},
            problems=list(problems),
            variants=names,
            blocks=blocks,
            ingredients={key: dict(component_versions.get(key, {})) for key in (*problems, *variants)},
        )
        for key in record.ingredients.keys() & configs.keys():
            _add_unverifiable_versions(record, key, configs[key])
        records.append(record)
    return records


def _add_unverifiable_versions(record: SweepRecord, key: str, config: dict[str, Any]) -> None:
    """Force a new dependency version on the next sweep, since the recorded reads were lost with the manifest."""
    for group in identity.TRACKED_GROUPS:
        if code := config.get(group, {}).get("code"):
            name = key.partition("-")[2]
            record.dependencies[code] = DependencyVersion(name, "", {f"{FILE} manifest.json": INCONSISTENT})
            record.ingredients[key] |= identity.get_dependency_components({code: name})


def _read_component_versions(directory: Location) -> tuple[dict[str, identity.ComponentVersions], dict[str, Any]]:
    """Return the component versions and the config of each stored problem and variant, by id."""
    component_versions, configs = {}, {}
    for row in _read_distinct_rows(directory / "problems", ["problem_id", "config", "data_id"]):
        configs[key := row["problem_id"]] = json.loads(row["config"])
        component_versions[key] = identity.get_problem_components(key, configs[key], row["data_id"])
    for row in _read_distinct_rows(directory / "runs", ["variant_id", "variant_config"]):
        if (key := row["variant_id"]) not in component_versions:
            configs[key] = _add_revision(key, json.loads(row["variant_config"]))
            component_versions[key] = identity.get_variant_components(key, configs[key])
    return component_versions, configs


def _read_distinct_rows(directory: Location, columns: list[str]) -> Iterator[dict[str, Any]]:
    for part in list_parts(directory).parts:
        yield from part.read(columns).group_by(columns, use_threads=False).aggregate([]).to_pylist()


def _add_revision(variant_id: str, config: dict[str, Any]) -> dict[str, Any]:
    """Format 1 hashed an algorithm's revision into the id without storing it, so it is found by trial."""
    if variant_id.startswith(identity.compute_variant_id(config)):
        return config
    trials = (config | {"algorithm": config["algorithm"] | {"revision": n}} for n in range(MAX_REVISION))
    return next((trial for trial in trials if identity.compute_variant_id(trial) == variant_id), config)
