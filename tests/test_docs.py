"""Run the examples in the README and the docs, and check the outputs that they show.

A block that starts with `# file: NAME` is written to that file. An `output` block shows what the previous one prints,
and a comment after a `print` shows that line. `...` matches any text.
"""

import inspect
import os
import re
import shutil
import subprocess
import sys
from doctest import ELLIPSIS, NORMALIZE_WHITESPACE, OutputChecker
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
import yaml
from paths import ROOT

import narxsweep

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|yaml|latex|output)\n(.*?)^```", re.M | re.S)
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def directory(tmp_path):
    """A user's working directory, with the data files that the examples name."""
    u, y = oracles.noisy_system(0, 400)
    pd.DataFrame({"volts": u, "rpm": y, "amps": np.roll(u, 1) + 0.1 * y}).to_csv(tmp_path / "rig.csv", index=False)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    """The results of the README's first command, which several pages read."""
    path = tmp_path_factory.mktemp("study")
    assert oracles.run_command("run", "abc_vs_bpso", cwd=path).returncode == 0
    return path / "results"


def write_file(path, language, code):
    path.parent.mkdir(exist_ok=True)
    path.write_text(code)
    if language == "latex" and shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", path.name], cwd=path.parent, stdin=subprocess.DEVNULL, check=True)


def run_block(language, code, directory):
    script = re.sub(r"^uv run (?:pytest.*)?", "", code, flags=re.M)
    command = [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", script]
    result = subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, code + result.stderr
    return result.stdout


def matches(expected, actual):
    return OutputChecker().check_output(expected, actual, ELLIPSIS | NORMALIZE_WHITESPACE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_print_the_shown_output(page, directory, first_study):
    shutil.copytree(first_study, directory / "results")
    output = ""
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if file_name := re.match(r"[#%] file: (\S+)", code):
            write_file(directory / file_name[1], language, code)
        elif language == "output":
            assert matches(code, output), output
        else:
            output = run_block(language, code, directory)
            for expected in re.findall(r"^print\(.*\)  # (.*)", code, re.M):
                assert any(matches(expected, line) for line in output.splitlines()), f"{expected}\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    sources = [path.as_posix() for name in ("narxsweep", "tests", "benchmarks") for path in (ROOT / name).rglob("*.py")]
    names = re.findall(
        r"`((?:tests|benchmarks|utils|sweep|models|terms|search|analysis)/[\w/]+\.py)`", page.read_text("utf-8")
    )
    assert [name for name in names if not any(source.endswith(name) for source in sources)] == []


def list_public_callables():
    for name in dir(narxsweep):
        member = getattr(narxsweep, name)
        if inspect.isfunction(member):
            yield member
        elif inspect.isclass(member):
            methods = (method for key, method in inspect.getmembers(member, inspect.isroutine) if key[0] != "_")
            yield from (method for method in methods if "Parameters\n" in (inspect.getdoc(method) or ""))


@pytest.mark.parametrize("function", dict.fromkeys(list_public_callables()), ids=lambda function: function.__qualname__)
def test_each_public_parameter_is_documented_with_its_type(function):
    documented = dict(re.findall(r"^(\w+) : (.*)", inspect.getdoc(function), re.M))
    parameters = inspect.signature(function).parameters.values()
    for parameter in (each for each in parameters if each.kind != each.VAR_KEYWORD):
        if parameter.name not in ("self", "results"):
            assert parameter.name in documented
            assert parameter.default is parameter.empty or "default" in documented[parameter.name]


def test_citation_has_the_current_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == narxsweep.__version__
