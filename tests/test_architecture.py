import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "narxsweep"
LAYERS = ["utils", "data", "terms", "preprocessing", "diagnostics", "models", "optimization", "datasets", "search"]
LAYERS += ["estimators", "sweep", "analysis", "report", "dashboard", "cli"]
PROTOCOLS = "narxsweep.models.protocols"  # the interfaces against which the diagnostics are written
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(path):
    """Every module that a file imports, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (member if member in MODULES else node.module for member in members)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way_and_only_the_sweep_knows_hydra_and_ray(layer):
    later = tuple(f"narxsweep.{other}." for other in LAYERS[LAYERS.index(layer) + 1 :])
    barred = later + (() if layer == "sweep" else ("hydra.", "omegaconf.", "ray."))
    imported = (module for path in (PACKAGE / layer).rglob("*.py") for module in imports(path))
    assert [module for module in imported if f"{module}.".startswith(barred) and module != PROTOCOLS] == []


def test_no_modules_import_one_another_in_a_circle():
    graph = {name: set(imports(path)) & set(MODULES) for name, path in MODULES.items()}
    graph["narxsweep"] = set()  # it only lists the public names, which load on first use
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)  # a circle raises, and names its modules


def test_every_library_imported_is_declared():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in declared}
    imported = {module.partition(".")[0] for path in MODULES.values() for module in imports(path)}
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"narxsweep"}
    assert [
        name for name in libraries if not names & {each.lower().replace("_", "-") for each in providers[name]}
    ] == []
