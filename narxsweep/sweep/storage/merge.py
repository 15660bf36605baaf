"""Merging results directories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from narxsweep.errors import NarxsweepError
from narxsweep.sweep import identity
from narxsweep.sweep.planned_runs import RUN_KEYS
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.parts import list_parts, read_parts
from narxsweep.sweep.storage.reading import StoredTables, exclude_runs
from narxsweep.sweep.storage.schema import unify_schemas
from narxsweep.sweep.storage.sweep_record import SweepRecord, collect_versions
from narxsweep.sweep.storage.writing import open_writer
from narxsweep.sweep.user_code.code_store import import_legacy_copies


def merge(sources: Sequence[Location], target: Location) -> None:
    """Copy into `target` every row that it lacks. The sources are not modified."""
    stored = [StoredTables(directory) for directory in sources if directory.resolve() != target.resolve()]
    if not stored:
        raise NarxsweepError("Name at least one results directory, other than the target, to merge.")
    problems = [source.read_problems() for source in stored]
    schemas = unify_schemas(source.run_schema for source in stored), unify_schemas(table.schema for table in problems)
    with open_writer(target, *schemas) as merged:
        id_maps = []
        for source in stored:
            import_legacy_copies(source.directory)
            names = _match_versions(source.sweeps, merged.sweeps)
            renamed = [_rename_versions(sweep, names) for sweep in source.sweeps]
            merged.add_sweeps([sweep for sweep, _ in renamed])
            id_maps.append({old: new for _, ids in renamed for old, new in ids.items() if old != new})
        for source, table, new_ids in zip(stored, problems, id_maps, strict=True):
            merged.add_problems(_replace_ids(table, new_ids))
            stored_run_ids = read_parts(merged.runs.select_parts("part"), merged.runs.schema, ["run_id"])["run_id"]
            for part in list_parts(source.directory / "runs").parts:
                merged.add_runs(exclude_runs(_replace_ids(part.read(), new_ids), stored_run_ids))
        merged.finalise()


def _match_versions(source: Sequence[SweepRecord], target: Sequence[SweepRecord]) -> dict[tuple[str, str], str]:
    """Return the name in `target` of each dependency version in `source`, by code hash and name.

    Names are local to a directory. Two versions are the same if none of their common dependencies differ.
    """
    names, existing = {}, collect_versions(target)
    for code, versions in collect_versions(source).items():
        unmatched = dict(existing.get(code, {}))
        for name, version in versions.items():
            equal = [
                other.name
                for other in unmatched.values()
                if all(other.hashes.get(key, value) == value for key, value in version.hashes.items())
            ]
            if equal:
                names[code, name] = unmatched.pop(name if name in equal else equal[0]).name
            else:
                names[code, name] = (
                    identity.compute_digest(code, version.hashes)[:8] if name in existing.get(code, {}) else name
                )
    return names


def _rename_versions(sweep: SweepRecord, names: Mapping[tuple[str, str], str]) -> tuple[SweepRecord, dict[str, str]]:
    """Return the record with the new version names, and the new id of each of its problems and variants."""
    dependencies = {code: replace(each, name=names[code, each.name]) for code, each in sweep.dependencies.items()}
    if dependencies == sweep.dependencies:
        return sweep, {}
    new_ids, component_versions = {}, {}
    for key in (*sweep.problems, *sweep.variants):
        key_versions = sweep.ingredients.get(key, {})
        versions = {code: each.name for code, each in dependencies.items() if f"dependencies {code}" in key_versions}
        new_ids[key] = identity.add_versions(key, versions)
        key_versions = {
            name: (revision, new_ids[key] if content == key else content)
            for name, (revision, content) in key_versions.items()
        }
        component_versions[new_ids[key]] = key_versions | identity.get_dependency_components(versions)
    problems = [new_ids[key] for key in sweep.problems]
    variants = {new_ids[key]: name for key, name in sweep.variants.items()}
    renamed = replace(
        sweep, problems=problems, variants=variants, ingredients=component_versions, dependencies=dependencies
    )
    return renamed, new_ids


def _replace_ids(table: pa.Table, new_ids: Mapping[str, str]) -> pa.Table:
    if not new_ids:
        return table
    keys = [key for key in RUN_KEYS if key in table.column_names]
    columns = {key: [new_ids.get(value, value) for value in table[key].to_pylist()] for key in keys}
    if "run_id" in table.column_names:
        columns["run_id"] = list(map(identity.compute_run_id, *columns.values(), strict=True))
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))
    return table
