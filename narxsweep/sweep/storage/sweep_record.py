"""The manifest's record of one sweep, and which problems and variants of several sweeps are current."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from narxsweep.sweep.identity import COMPONENT_KINDS, ComponentVersions
from narxsweep.sweep.planned_runs import Block
from narxsweep.sweep.user_code.dependencies import merge_hashes

DETERMINISTIC = "deterministic"  # its result does not depend on the seed
IGNORES_COST = "ignores_cost"  # it does not minimise the criterion, so a higher cost is not a failure


@dataclass
class DependencyVersion:
    """The hashes of what some user code read. Paths that start with `{code}` are relative to `root`."""

    name: str
    root: str
    hashes: dict[str, str]


@dataclass
class SweepRecord:
    """One sweep's plan.

    Attributes
    ----------
    started
        In seconds since 1970. A sweep of format 1 has its number in the directory instead.
    problems, variants
        The problems' ids, and each variant's id with its algorithm's name.
    blocks
        Which of them are combined, with which seeds.
    ingredients
        By id, the code, revisions and data that each problem and variant was made of.
    user_code
        By the hash of a component's code, the original path and the hash of each of its modules. In format 2 it is
        the path alone.
    dependencies
        By the hash of a component's code, what it read.
    tuned_on
        For each tuned algorithm, the ids of the data on which it was tuned.
    tags
        By name, each algorithm's and estimator's properties that statistics need: `DETERMINISTIC`, `IGNORES_COST`.
    task_ids
        The task of each of `problems`. Rows of formats 1 and 2 get their `task_id` from a later sweep that plans them.
    already_stored
        How many of its runs the directory had when it started.
    """

    name: str
    started: float
    config: dict[str, Any]
    versions: dict[str, str]
    problems: list[str]
    variants: dict[str, str]
    blocks: list[Block]
    ingredients: dict[str, ComponentVersions]
    working_directory: str = ""
    user_code: dict[str, dict[str, Any]] = field(default_factory=dict)
    tuned_on: dict[str, list[str]] = field(default_factory=dict)
    already_stored: int = 0
    dependencies: dict[str, DependencyVersion] = field(default_factory=dict)
    tags: dict[str, list[str]] = field(default_factory=dict)
    task_ids: list[str] = field(default_factory=list)

    def is_repeat_of(self, other: SweepRecord) -> bool:
        return (self.name, self.problems, self.variants, self.blocks) == (
            other.name,
            other.problems,
            other.variants,
            other.blocks,
        )


def find_current_ids(sweeps: Sequence[SweepRecord]) -> set[str]:
    """Return the ids of the problems and variants that are not superseded.

    Only one version of each component is current, so that no statistic pools two: the highest revision, and within that
    the one that was run last. The result does not depend on the order in which directories were merged.
    """
    in_order = sorted(sweeps, key=lambda sweep: sweep.started)
    latest = {key: sweep for sweep in in_order for key in (*sweep.problems, *sweep.variants)}
    uses: dict[str, dict[str, list[tuple[int, float, str, str]]]] = {kind: {} for kind in COMPONENT_KINDS}
    for key, sweep in latest.items():
        for name, (revision, content) in sweep.ingredients.get(key, {}).items():
            uses[name.partition(" ")[0]].setdefault(name, []).append((revision, sweep.started, content, key))
    current = set(latest)
    for versions in (versions for of_kind in uses.values() for versions in of_kind.values() if len(versions) > 1):
        if remaining := [version for version in versions if version[3] in current]:
            best_revision, _, best_content, _ = max(remaining)
            current -= {
                key for revision, _, content, key in remaining if (revision, content) != (best_revision, best_content)
            }
    return current


def collect_versions(sweeps: Sequence[SweepRecord]) -> dict[str, dict[str, DependencyVersion]]:
    """Return the dependency versions of all sweeps, by code hash and name, with the most recently used last."""
    collected: dict[str, dict[str, DependencyVersion]] = {}
    for sweep in sorted(sweeps, key=lambda sweep: sweep.started):
        for code, version in sweep.dependencies.items():
            earlier = collected.setdefault(code, {}).pop(version.name, version)
            collected[code][version.name] = replace(version, hashes=merge_hashes(earlier.hashes, version.hashes))
    return collected


def collect_data_ids(sweeps: Sequence[SweepRecord]) -> set[str]:
    component_versions = (item for sweep in sweeps for each in sweep.ingredients.values() for item in each.items())
    return {content for name, (_, content) in component_versions if name.startswith("data ")}
