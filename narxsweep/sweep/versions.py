"""The versions of the libraries that a sweep runs on."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version

from narxsweep import __version__

NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "pyarrow")
OTHER_LIBRARIES = ("ray", "hydra-core")


def get_numerical_versions() -> dict[str, str]:
    """Return the versions that affect numerical results, which must match on the driver and its workers."""
    return {"narxsweep": __version__} | {name: get_installed_version(name) for name in NUMERICAL_LIBRARIES}


def get_manifest_versions(imported: Iterable[str]) -> dict[str, str]:
    """Return the versions for the manifest, including the packages that provide the `imported` top-level modules."""
    providers = packages_distributions() if (imported := sorted(imported)) else {}
    names = [*OTHER_LIBRARIES, *(name for module in imported for name in providers.get(module, []))]
    return (
        {"python": platform.python_version()} | {n: get_installed_version(n) for n in names} | get_numerical_versions()
    )


@cache
def get_installed_version(distribution: str) -> str:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "(none)"
