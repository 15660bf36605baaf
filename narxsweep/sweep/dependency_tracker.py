"""Deciding which stored rows of the user's code are still valid, and recording what new runs read.

What a run reads is known only after it has run, so it cannot be hashed into its id. Instead the manifest lists the
dependencies of each *version* of some code. A sweep continues the version whose dependencies are all unchanged, or
else starts a new one, whose name becomes a suffix of the ids.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from narxsweep.sweep.identity import compute_digest
from narxsweep.sweep.storage.sweep_record import DependencyVersion, SweepRecord, collect_versions
from narxsweep.sweep.user_code import dependencies as deps
from narxsweep.sweep.user_code.code_store import save_modules
from narxsweep.sweep.user_code.observer import ReadObserver
from narxsweep.sweep.user_code.snapshot import UserCode


class DependencyTracker:
    """The dependency version of each of a sweep's `UserCode`, by its hash. Use it while `observer` is active."""

    def __init__(self, codes: Iterable[UserCode], observer: ReadObserver, sweeps: Sequence[SweepRecord]) -> None:
        self.codes = {code.hash: code for code in codes}
        self.notes: list[str] = []
        self._observer = observer
        self._environment = dict(os.environ)
        stored = collect_versions(sweeps)
        self.versions = {key: self._choose_version(code, stored.get(key, {})) for key, code in self.codes.items()}

    def add_hashes(self, hashes: Mapping[str, deps.Hashes], is_same_machine: bool = True) -> bool:
        """Add the dependencies that a worker observed, by code hash. Return True if any is new."""
        is_changed = False
        for code_hash, observed in hashes.items():
            version, new = self.versions[code_hash], {}
            for key, value in observed.items():
                kind, _, name = key.partition(" ")
                # Ray changes its workers' variables; the next sweep compares those of the driver.
                if kind == deps.VARIABLE and (is_same_machine or name.endswith("_THREADS")):
                    value = deps.hash_variable(name, self._environment)
                new[deps.make_key_portable(key, version.root)] = value
            merged = deps.merge_hashes(version.hashes, new)
            is_changed |= merged != version.hashes
            version.hashes = merged
        return is_changed

    def add_own_hashes(self) -> None:
        """Add what the code has read in this process, which includes its import."""
        self.add_hashes({key: self._observer.collect_hashes(code.modules) for key, code in self.codes.items()})

    def update_record(self, record: SweepRecord) -> None:
        """Write the versions and the modules' paths to `record`, and the modules themselves to the code store."""
        namespace = self._observer.modules
        for code_hash, version in self.versions.items():
            names = [key.partition(" ")[2] for key in version.hashes if key.startswith(deps.MODULE)]
            for name in names:
                with suppress(OSError):
                    namespace.locate_module(name)
            files = {name: namespace.sources[name] for name in names if name in namespace.sources}
            hashes = deps.drop_unread_outputs(version.hashes, version.root)
            record.dependencies[code_hash] = DependencyVersion(version.name, version.root, hashes)
            record.user_code[code_hash] |= save_modules(files)

    def _choose_version(self, code: UserCode, stored: Mapping[str, DependencyVersion]) -> DependencyVersion:
        modules, changed_keys = self._observer.modules, []
        for version in reversed(list(stored.values())):
            if (key := deps.find_changed(version.hashes, modules, code.root)) is None:
                return DependencyVersion(version.name, code.root, dict(version.hashes))
            changed_keys.append(key)
        if not stored:
            return DependencyVersion("", code.root, {})
        self.notes.append(
            f"Runs that use {code.modules[-1]} are recomputed, because "
            f"{deps.describe_key(changed_keys[0], code.root)} has changed."
        )
        # The previous keys stay, since a notebook may have cached a value that it therefore does not read again.
        previous = next(reversed(list(stored.values()))).hashes
        hashes = {key: deps.compute_hash(key, modules, code.root) for key in deps.select_inputs(previous, code.root)}
        return DependencyVersion(compute_digest(code.hash, hashes, sorted(stored))[:8], code.root, hashes)
