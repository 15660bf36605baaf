"""`manifest.json`: the directory's format version, what each sweep into it planned, and what is still current."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.planned_runs import Block, deserialise_axis, serialise_axis
from narxsweep.sweep.storage import recovery
from narxsweep.sweep.storage.location import Location
from narxsweep.sweep.storage.parts import read_with_retry
from narxsweep.sweep.storage.sweep_record import DependencyVersion, SweepRecord, find_current_ids

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
MANIFEST_BACKUP = ".manifest.backup"
_PARSE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


def read_manifest(directory: Location) -> list[SweepRecord]:
    """Return a directory's sweeps, from the earliest to the latest."""
    path = directory / MANIFEST
    if not path.is_file():
        if has_parts(directory):
            return _recover_sweeps(directory)
        nested = sorted(directory.glob(f"*/{MANIFEST}")) if isinstance(directory, Path) else []
        candidates = [*nested, Path("results", directory.name, MANIFEST)]
        hint = next((f" Did you mean {other.parent}?" for other in candidates if other.is_file()), "")
        raise NarxsweepError(f"{directory} is not a results directory: it has no {MANIFEST}.{hint}")
    try:
        content = json.loads(read_with_retry(directory, path.read_bytes))
        version = content["format_version"]
        if version in (2, FORMAT_VERSION):
            return [_parse_record(sweep) for sweep in content["sweeps"]]
        if version == 1:
            return read_with_retry(directory, lambda: recovery.upgrade_format_1(directory, content["sweeps"]))
        if version > FORMAT_VERSION and ("sweeps" in content or has_parts(directory)):
            raise NarxsweepError(f"{directory} has format version {version}; upgrade narxsweep to open it.")
    except NarxsweepError:
        raise
    except OSError as error:
        raise NarxsweepError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except _PARSE_ERRORS:
        pass
    if has_parts(directory):
        raise NarxsweepError(f"{path} is damaged. Delete it: it is then restored, and every stored row counts.")
    raise NarxsweepError(f"{directory} is not a results directory: its {MANIFEST} belongs to another program.")


def read_sweeps_if_any(directory: Location) -> list[SweepRecord]:
    """Return the sweeps of a results directory, or none if it is new or invalid, which the writer then reports."""
    with suppress(NarxsweepError, OSError):
        return read_manifest(directory)
    return []


def _recover_sweeps(directory: Location) -> list[SweepRecord]:
    with suppress(OSError, *_PARSE_ERRORS):
        return [_parse_record(sweep) for sweep in json.loads((directory / MANIFEST_BACKUP).read_bytes())["sweeps"]]
    return read_with_retry(directory, lambda: recovery.rebuild_sweeps(directory))


def has_sweeps(directory: Location) -> bool:
    """Return True if `directory` has a manifest, or parts from which one can be rebuilt."""
    return (directory / MANIFEST).is_file() or has_parts(directory)


def has_parts(directory: Location) -> bool:
    """Return True if `directory` contains Parquet parts that this package wrote."""
    return any(any((directory / table).glob(f"part-{'[0-9a-f]' * 20}.parquet")) for table in ("runs", "problems"))


def serialise_manifest(sweeps: Sequence[SweepRecord]) -> bytes:
    """Return the manifest as JSON. `current_ids` is for external readers, and is recomputed on loading."""
    records = [
        vars(sweep)
        | {"blocks": [list(map(serialise_axis, block)) for block in sweep.blocks]}
        | {"dependencies": {code: vars(version) for code, version in sweep.dependencies.items()}}
        for sweep in sweeps
    ]
    content = {"format_version": FORMAT_VERSION, "current_ids": sorted(find_current_ids(sweeps)), "sweeps": records}
    return json.dumps(content, indent=1, default=str).encode()


def _parse_record(record: dict[str, Any]) -> SweepRecord:
    record["blocks"] = [Block(*map(deserialise_axis, block)) for block in record["blocks"]]
    record["dependencies"] = {code: DependencyVersion(**each) for code, each in record.get("dependencies", {}).items()}
    return SweepRecord(**record)
