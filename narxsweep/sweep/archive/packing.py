"""Writing an archive: a results directory, with the user's code and data."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import yaml

from narxsweep.datasets.file import as_list
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.archive.layout import CONFIG, FORMAT_VERSION, INDEX, RESULTS, get_member_name
from narxsweep.sweep.identity import PATH_SETTINGS
from narxsweep.sweep.replay import COMPONENT_PARTS, load_stored_dataset
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.manifest import MANIFEST, serialise_manifest
from narxsweep.sweep.storage.parts import list_parts, read_with_retry
from narxsweep.sweep.storage.reading import StoredTables
from narxsweep.sweep.storage.sweep_record import SweepRecord, find_current_ids
from narxsweep.sweep.user_code import dependencies as deps
from narxsweep.sweep.user_code.code_store import LEGACY_DIRECTORY, load_legacy_source, load_source
from narxsweep.utils.atomic_files import check_writable


@dataclass
class Contents:
    """What an archive holds besides the results.

    Attributes
    ----------
    files
        By original path: "code" or "data", and the content or the file to copy.
    named_data
        The hash of each published data set, by name. Simulated data is generated again from its settings.
    not_packed
        A description of each other thing that the user's code read.
    """

    files: dict[str, tuple[str, bytes | Path]] = field(default_factory=dict)
    named_data: dict[str, str] = field(default_factory=dict)
    not_packed: list[str] = field(default_factory=list)
    legacy_code: dict[str, bytes] = field(default_factory=dict)


def write_archive(directory: Location, path: Path) -> dict[str, Any]:
    """Write the archive of a results directory, and return its index."""
    if path.exists():
        raise NarxsweepError(f"{path} exists, so it is kept. Choose another name, or delete it.")
    check_writable(path)
    stored = StoredTables(directory)
    contents, latest = _collect_contents(stored), stored.sweeps[-1]
    configs = json.loads(json.dumps([{"name": sweep.name} | sweep.config for sweep in stored.sweeps], default=str))
    index: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": latest.name, "versions": latest.versions}
    index |= {"files": [], "named_data": contents.named_data, "not_packed": sorted(set(contents.not_packed))}
    with TemporaryDirectory(prefix=".", dir=path.parent) as temporary:
        with ZipFile(partial_path := Path(temporary, "archive"), "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr(CONFIG, yaml.safe_dump_all(configs, sort_keys=False, allow_unicode=True))
            archive.writestr(f"{RESULTS}/{MANIFEST}", serialise_manifest(stored.sweeps))
            for table in ("runs", "problems"):
                for name, content in read_with_retry(directory, partial(_read_parts, directory / table)).items():
                    archive.writestr(f"{RESULTS}/{table}/{name}", content, ZIP_STORED)
            for name, content in contents.legacy_code.items():
                archive.writestr(f"{RESULTS}/{LEGACY_DIRECTORY}/{name}", content)
            for original, (role, source) in sorted(contents.files.items()):
                content = source if isinstance(source, bytes) else source.read_bytes()
                archive.writestr(get_member_name(original), content)
                entry = {"path": original, "role": role, "bytes": len(content)}
                index["files"].append(entry | {"sha256": hashlib.sha256(content).hexdigest()})
            archive.writestr(INDEX, json.dumps(index, indent=1))
        partial_path.replace(path)
    return index


def _read_parts(directory: Location) -> dict[str, bytes]:
    return {part.path.name: part.content or part.path.read_bytes() for part in list_parts(directory).parts}


def _collect_contents(stored: StoredTables) -> Contents:
    """Collect what the current runs need. Raise NarxsweepError if some of it is missing or has changed."""
    contents, current = Contents(), find_current_ids(stored.sweeps)
    problems = stored.read_problems().select(["problem_id", "dataset", "data_id", "config"]).to_pylist()
    problems = [row for row in problems if row["problem_id"] in current]
    variants = stored.read_runs(["variant_id", "variant_config"]).group_by(["variant_id", "variant_config"])
    configs = [row["variant_config"] for row in variants.aggregate([]).to_pylist() if row["variant_id"] in current]
    data_directories = [path for problem in problems for path in _add_data(contents, problem)]
    records = (json.loads(config) for config in (*configs, *(row["config"] for row in problems)))
    codes = {record[part].get("code") for record in records for part in COMPONENT_PARTS if part in record}
    latest_sweeps = {code: sweep for sweep in stored.sweeps for code in sweep.user_code if code in codes}
    for code, sweep in latest_sweeps.items():
        _add_modules(contents, code, sweep, stored.directory)
        _add_dependencies(contents, code, sweep, data_directories)
    return contents


def _add_data(contents: Contents, problem: Mapping[str, Any]) -> Iterator[Path]:
    """Add a problem's data files, and yield the directories that its path settings name."""
    dataset = json.loads(problem["config"])["dataset"]
    paths = [Path(path) for name in PATH_SETTINGS for path in as_list(dataset["settings"].get(name))]
    if not paths and "code" not in dataset and "equation" not in dataset["settings"]:
        contents.named_data.setdefault(dataset["name"], problem["data_id"])
    if "code" not in dataset and any(str(path) not in contents.files for path in paths):
        load_stored_dataset(problem)
    contents.files |= {str(path): ("data", path) for path in paths if path.is_file()}
    yield from filter(Path.is_dir, paths)


def _add_modules(contents: Contents, code: str, sweep: SweepRecord, directory: Location) -> None:
    for name, entry in sweep.user_code[code].items():
        is_legacy = isinstance(entry, str)
        path = entry if is_legacy else entry[0]
        if (source := load_legacy_source(directory, code, name) if is_legacy else load_source(entry[1], path)) is None:
            raise NarxsweepError(f"{path} has changed since the sweep ran, and this machine has no copy of it.")
        contents.files[path] = "code", source
        if is_legacy:
            contents.legacy_code[f"{code}/{name}.py"] = source


def _add_dependencies(contents: Contents, code: str, sweep: SweepRecord, data_directories: Sequence[Path]) -> None:
    """Add the files that the code read. Hidden files, and those outside the project, may be private."""
    if not (version := sweep.dependencies.get(code)):
        return
    roots = [Path(version.root), Path(sweep.working_directory), *data_directories]
    for key in deps.select_inputs(version.hashes, version.root):
        kind, _, name = key.partition(" ")
        if (stored_hash := version.hashes[key]) in (deps.ABSENT, deps.INSTALLED) or kind == deps.GLOB:
            continue
        if kind == deps.VARIABLE:
            contents.not_packed.append(deps.describe_key(key, version.root))
        elif kind == deps.MODULE:
            stems = (root / name.replace(".", "/") for root in roots)
            paths = (path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py"))
            if path := next((path for path in paths if deps.hash_file(str(path)) == stored_hash), None):
                contents.files.setdefault(str(path), ("code", path))
            elif name not in sweep.user_code[code]:
                contents.not_packed.append(deps.describe_key(key, version.root))
        else:
            path = Path(os.path.normpath(Path(sweep.working_directory, deps.resolve_path(name, version.root))))
            relative_paths = (path.relative_to(root) for root in roots if path.is_relative_to(root))
            if not any(not any(part.startswith(".") for part in each.parts) for each in relative_paths):
                contents.not_packed.append(f"the file {path}")
            elif deps.hash_file(str(path)) != stored_hash:
                raise NarxsweepError(f"{path} has changed since the sweep read it. Rerun the sweep first.")
            else:
                contents.files.setdefault(str(path), ("data", path))
