"""An id changes whenever the result could, only one version is current, and the user's code is stored."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import duckdb
import jinja2
import numpy as np
import oracles
import pytest
from paths import ROOT, TESTS

import narxsweep
from narxsweep import NarxsweepWarning, load_results
from narxsweep.datasets.simulated import simulate
from narxsweep.search.algorithms.dma import DeterministicMutation
from narxsweep.search.criteria import BIC
from narxsweep.sweep import identity
from narxsweep.sweep.config.loading import load_config
from narxsweep.sweep.config.options import Choice
from narxsweep.sweep.plan import make_plan
from narxsweep.utils.settings import NEUTRAL_DEFAULT

pytestmark = [pytest.mark.usefixtures("in_tmp"), pytest.mark.filterwarnings("ignore:.*superseded")]

# A search whose result has `size` terms.
SEARCH = """
from dataclasses import dataclass
from pathlib import Path
import numpy as np
{top}
@dataclass
class Mine:
    table: str = "none"
    def search(self, evaluator, rng):
        {inside}
        evaluator(np.arange(evaluator.n_candidates) < int({size}))
"""


def run_sweep(*overrides, directory="out"):
    return narxsweep.run_sweep("basic", ["executor=local", f"results_dir={directory}", *overrides])


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_ids_of_problems_and_deterministic_variants_are_those_of_release_0_4():
    write_file("rig.csv", "t,a,c\n" + "".join(f"{i / 2},{i % 3},{i % 7}\n" for i in range(80)))
    data = ["dataset=file", "dataset.path=rig.csv", "dataset.input=a", "dataset.output=c", "dataset.decimate=2"]
    plan = make_plan(
        load_config("basic", [*data, "criterion=bic", "preprocessing=pp3", "algorithm=dma,exact", "budget=100"])
    )
    assert [plan.problems[0].id, *(variant.id for variant in plan.variants)] == [
        "1404c30d8fc20647",
        "9ee4f7c07686c092",
        "81e1677a0b3992a6",
    ]


def test_neutral_default_is_omitted_from_the_record():
    @dataclass
    class Grown:
        old: int = 1
        new: Annotated[int, NEUTRAL_DEFAULT] = 0

    records = [Choice("grown", "", Grown, None, {"old": 1, "new": new}).record["settings"] for new in (0, 5)]
    assert records == [{"old": 1}, {"old": 1, "new": 5}]


def test_noise_model_changes_problem_id_but_not_design_id():
    plain, white = make_plan(load_config("basic", ["noise_model=null,white"])).problems
    assert plain.id == make_plan(load_config("basic")).problems[0].id != white.id and plain.design_id == white.design_id


def test_noise_model_is_a_problem_setting_column():
    results = run_sweep("noise_model=white")
    assert results.runs["noise_model"].tolist() == ["white"] and "noise_model" in results.problem_settings


@pytest.mark.parametrize("module", ["mine", "searches.mine"])
def test_equal_module_names_in_two_studies_do_not_collide(module):
    for size in (2, 3):
        write_file(
            f"lab{size}/{module.replace('.', '/')}.py",
            SEARCH.format(top="from helper import BIT", inside="", size="BIT"),
        )
        write_file(f"lab{size}/helper.py", f"BIT = {size}")
        write_file(f"lab{size}/study.yaml", f"algorithm: {module}.Mine\nexecutor: local")
    assert [narxsweep.run_sweep(f"lab{size}/study.yaml").runs["n_terms"][0] for size in (2, 3, 2)] == [2, 3, 2]


def test_output_file_does_not_change_ids():
    inside = "log = Path(self.table); open(log, 'a').write('.'); Path('last.txt').write_text(str(rng.random()))"
    write_file("mine.py", SEARCH.format(top="", inside=inside, size="np.loadtxt('size.txt')"))
    write_file("size.txt", "2")
    for _ in range(2):
        run_sweep("algorithm=mine.Mine", "algorithm.table=calls.log")
    assert Path("calls.log").read_text() == "."


@pytest.mark.slow
def test_notebook_globals_change_ids():
    cell = SEARCH.format(top="import narxsweep", inside="", size="BIT")
    cell += "for BIT in 2, 3, 2:\n print(len(narxsweep.run_sweep('basic', ['algorithm=__main__.Mine']).runs.terms[0]))"
    assert subprocess.run([sys.executable, "-c", cell], capture_output=True, text=True).stdout.split() == list("232")
    assert len(load_results("results/basic").runs) == 2


@pytest.mark.parametrize(
    ("owner", "name"),
    [(DeterministicMutation, "revision"), (BIC, "revision"), (simulate, "revision"), (identity, "REFINEMENT_REVISION")],
)
def test_revisions_are_never_pooled_in_any_merge_order(monkeypatch, owner, name):
    grid = ["algorithm=dma", "criterion=bic", "refine=true", "dataset=dma_model1", "seed=range(5)"]
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, 99, raising=False)
        newer = set(run_sweep(*grid, directory="new").runs["run_id"])
    older = set(run_sweep(*grid, "algorithm.n_terms=null,3", "terms.ny=1,2", directory="old").runs["run_id"])
    assert not newer & older
    for target, sources in {"a": ["old", "new"], "b": ["new", "old"], "old": ["new"]}.items():
        merged = narxsweep.merge_results(sources, target)
        assert set(merged.select(["run_id"])["run_id"]) == newer and merged.missing["missing"].tolist() == [0]


def test_changed_data_supersedes_its_rows_under_every_setting():
    data = ["dataset=file", "dataset.path=rig.csv", "dataset.input=0", "dataset.output=1"]
    for seed, lags in [(0, "1,2"), (1, "3")]:
        np.savetxt("rig.csv", np.transpose(oracles.noisy_system(seed)))
        run_sweep(*data, f"terms.ny={lags}")
    assert load_results("out").select(["ny"])["ny"].tolist() == [3]


def test_format_1_rows_are_superseded_only_by_a_revision(monkeypatch):
    shutil.copytree(TESTS / "format_1" / "results", "out")
    monkeypatch.setattr(DeterministicMutation, "revision", 99, raising=False)
    run_sweep("algorithm=dma", "dataset=s2", "terms.degree=1")
    runs = load_results("out").runs
    assert sorted(runs.loc[runs["superseded"], "algorithm"]) == ["dma", "dma"] and len(runs) == 5


def test_documented_sql_matches_load_results(monkeypatch):
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    grid = ["algorithm=random,dma", "algorithm.samples=5", "dataset=dma_model1,s2", "reference.nodes=500", "seed=0,1"]
    run_sweep(*grid, directory="results/mine")
    monkeypatch.setattr(DeterministicMutation, "revision", 99, raising=False)
    run_sweep(*grid, "algorithm=dma,exchange,random", directory="results/mine")
    run_sweep(*grid, "dataset=dma_model1", "reference.nodes=null", directory="results/mine")
    sql_rows = duckdb.sql(re.search(r'QUERY = """(.*?)"""', page, re.DOTALL)[1]).select("run_id, success").fetchall()
    results = load_results("results/mine")
    assert sorted(sql_rows) == sorted(map(tuple, results.select(["run_id", "success"]).values.tolist()))
    assert (
        results.n_superseded == 4 and results.runs["success"].nunique() == results.problems["certified"].nunique() == 2
    )


def test_imported_package_versions_are_recorded():
    write_file("mine.py", SEARCH.format(top="", inside="import jinja2, json", size="1"))
    versions = {name.lower(): number for name, number in run_sweep("algorithm=mine.Mine").sweeps[0].versions.items()}
    assert versions["jinja2"] == jinja2.__version__ and "json" not in versions


def test_script_algorithm_replays_without_running_the_script():
    main = "if __name__ == '__main__':\n narxsweep.run_sweep('basic', ['algorithm=__main__.Mine']); Path('ran').touch()"
    write_file("study.py", SEARCH.format(top="import narxsweep", inside="", size="3") + main)
    subprocess.run([sys.executable, "study.py"], check=True)
    Path("ran").unlink(), Path("study.py").unlink()
    results = load_results("results/basic")
    with pytest.warns(NarxsweepWarning, match=r"study\.py"):
        assert len(results.replay(results.runs["run_id"][0]).terms) == 3
    assert not Path("ran").exists()


def test_module_is_reloaded_after_a_failed_import():
    write_file("fixed_helper.py", "BIT = 2")
    write_file("fixed.py", "import fixed_helper")
    with pytest.raises(narxsweep.NarxsweepError, match="no attribute 'Mine'"):
        run_sweep("algorithm=fixed.Mine")
    write_file("fixed_helper.py", "BIT = 3")
    write_file("fixed.py", SEARCH.format(top="from fixed_helper import BIT", inside="", size="BIT"))
    assert run_sweep("algorithm=fixed.Mine").runs["n_terms"].tolist() == [3]
