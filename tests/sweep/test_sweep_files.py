"""Sweep files have Hydra's semantics or are rejected. Also covers tied axes."""

import itertools
import time
from pathlib import Path

import hydra
import numpy as np
import pyarrow as pa
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from oracles import run_command

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.sweep.config.loading import load_config
from narxsweep.sweep.config.overrides import parse_axis
from narxsweep.sweep.plan import make_plan
from narxsweep.sweep.planned_runs import Block, PlannedRuns, merge_blocks

pytestmark = pytest.mark.usefixtures("in_tmp")

TUNABLE = "_target_: sweep_plugins.Tunable\n"
RIG = 'a,"rpm, filtered"\n' + "".join(f"{i % 3},{i % 7}\n" for i in range(40))


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def list_planned_values(text, *overrides, keys):
    """Return the values of `keys` in each planned run of a sweep file."""
    write_files({"mine.yaml": text})
    plan, actual = make_plan(load_config("mine.yaml", overrides)), []
    for problem in plan.problems:
        for index, seed in zip(*plan.runs.select_problem_runs(problem.index, plan.runs.find_missing([])), strict=True):
            variant = plan.variants[index]
            run = {"seed": seed, "budget": variant.budget, "noise_model": problem.noise_model}
            parts = {"dataset": plan.sources[problem.source].choice, "terms": problem.terms}
            for group, choice in (parts | {"criterion": problem.criterion, "algorithm": variant.method}).items():
                run |= {group: choice.name} | {f"{group}.{key}": value for key, value in choice.settings.items()}
            actual.append(tuple(map(run.get, keys.split())))
    return sorted(actual, key=repr)


@pytest.mark.parametrize(
    ("parent", "entry"),
    [
        ("studies/common/base", "common/base"),
        ("flat", "../flat"),
        ("studies/common/base", "{common: base}"),
        ("studies/common/base", "/common/base@_global_"),
        ("studies/recovery", "recovery"),  # the user's, not the built-in one
    ],
)
def test_parent_file_is_inherited_with_its_relative_paths(parent, entry):
    data = Path(parent).with_name("rig.csv")
    keys = "algorithm: abc\nseed: range(30)\ndataset: file\ndataset.path: rig.csv\ndataset.output: 1\n"
    write_files({f"{parent}.yaml": keys, data: RIG, "studies/child.yaml": f"defaults: [{entry}]"})
    plan = make_plan(load_config("studies/child.yaml"))
    assert (plan.n_runs, plan.variants[0].method.name) == (30, "abc")
    assert plan.sources[0].choice.settings["path"] == str(data.resolve())


@pytest.mark.parametrize(
    ("text", "overrides", "keys", "runs"),
    [
        ("seed: range(3)\ndataset.seed: ${seed}", "", "seed dataset.seed", [(0, 0), (1, 1), (2, 2)]),
        ("dataset: s1", "dataset.seed=4,5 seed=${dataset.seed}", "seed dataset.seed", [(4, 4), (5, 5)]),
        ("terms.nu: ${terms.ny}", "terms.ny=1,3", "terms.ny terms.nu", [(1, 1), (3, 3)]),
        ("terms: {nu: '${.ny}'}", "dataset=s1,dma_model1", "terms.ny terms.nu", [(1, 1), (4, 4)]),
        ("lags: [1, 2]\nterms.ny: ${lags}\nbudget: ${lags}00", "", "terms.ny budget", [(1, 100), (2, 200)]),
        ("n: 2\nseed: range(${n})", "n=3", "seed", [(0,), (1,), (2,)]),
        ("algorithm: de", "algorithm.F=0.1,0.9", "algorithm.F algorithm.CR", [(0.1, 0.1), (0.9, 0.9)]),
        ("algorithm: de", "algorithm.F=0.1,0.9 algorithm.CR=0.3", "algorithm.CR", [(0.3,), (0.3,)]),
        (
            "algorithm: [abc, dma]\nalgorithm.limit: ${dataset.length}\ndataset.length: [50, 60]",
            "",
            "dataset.length algorithm.limit",
            [(50, 50), (50, None), (60, 60), (60, None)],
        ),
        ("budget: ${oc.decode:${oc.env:NOT_SET_ANYWHERE,${seed}}}\nseed: 7,8", "", "budget", [(7,), (8,)]),
        ("defaults: [basic]\nhydra: {sweeper: {params: {seed: '1,2'}}}\nseed: 9", "", "seed", [(1,), (2,)]),
        ("hydra:\n  mode: MULTIRUN\n  sweeper.params.seed: range(9)", "seed=4", "seed", [(4,)]),
        ("defaults: [{algorithm: abc}]\nalgorithm: {limit: 7}", "", "algorithm algorithm.limit", [("abc", 7)]),
        ("defaults: [_self_, basic]\nseed: 5", "", "seed", [(0,)]),
        ("noise_model: [null, white]", "", "noise_model", [("white",), (None,)]),
        ("terms.include: [y(t-1), u(t-1)]", "", "terms.include", [(["y(t-1)", "u(t-1)"],)]),
        ("terms.include: [[y(t-1)], [u(t-1)]]", "", "terms.include", [(["u(t-1)"],), (["y(t-1)"],)]),
        ("terms.ny: [1, 2]\nterms.nu: [3, 3]\nzip: [[terms.ny, terms.nu]]", "", "terms.ny terms.nu", [(1, 3), (2, 3)]),
        ("algorithm: abc,dma\nbudget: 5,6", "zip=[[algorithm,budget]]", "algorithm budget", [("abc", 5), ("dma", 6)]),
        ("seed: 1,2\ndataset.seed: 8,9\nzip: [seed, dataset.seed]", "", "seed dataset.seed", [(1, 8), (2, 9)]),
        (
            "algorithm: de\nalgorithm.options: {b: '${.a}'}",
            "algorithm.options.a=3,4",
            "algorithm.options",
            [({"a": 3, "c": 2, "b": 3},), ({"a": 4, "c": 2, "b": 4},)],
        ),
        ("algorithm: sweep_plugins.Tunable", "algorithm.options.a=3", "algorithm.options", [({"a": 3, "z": 0},)]),
    ],
)
def test_sweep_file_plans_the_expected_runs(text, overrides, keys, runs):
    write_files({"algorithm/de.yaml": TUNABLE + "F: 0.5\nCR: ${.F}\noptions: {a: 1, c: 2}"})
    assert list_planned_values(text, *overrides.split(), keys=keys) == runs


def test_run_settings_match_stock_hydra(in_tmp):
    settings = {
        "F": 0.5,
        "CR": "${.F}",
        "label": r"${.CR} at ${seed}, \${seed}",
        "options": {"a": "${..F}", "b": ["${seed}"]},
    }
    write_files(
        {
            "algorithm/de.yaml": TUNABLE + yaml.safe_dump(settings),
            "stock.yaml": "defaults: [{algorithm: de}, _self_]\nseed: 0",
        }
    )
    expected = []
    with hydra.initialize_config_dir(str(in_tmp), version_base=None):
        for weight, seed in itertools.product([0.1, 0.9], range(3)):
            job = OmegaConf.to_object(hydra.compose("stock", [f"algorithm.F={weight}", f"seed={seed}"]))
            expected.append((job["seed"], *map(job["algorithm"].get, settings)))
    keys = " ".join(["seed", *(f"algorithm.{key}" for key in settings)])
    actual = list_planned_values(Path("stock.yaml").read_text(), "algorithm.F=0.1,0.9", "seed=range(3)", keys=keys)
    assert actual == sorted(expected, key=repr)


@pytest.mark.parametrize(("parent", "entry"), [("dataset/base", "base"), ("lab/dataset/rigs/base", "rigs/base@_here_")])
def test_path_in_an_option_parent_is_relative_to_that_parent(parent, entry):
    data = Path(parent).with_name("rig.csv")
    write_files({f"{parent}.yaml": "_target_: narxsweep.datasets.file.load\npath: rig.csv", data: RIG})
    write_files({"lab/dataset/rig.yaml": f"defaults: [{entry}]\noutput: 1", "lab/study.yaml": "dataset: rig"})
    assert load_config("lab/study.yaml").options["dataset"][0].axes["path"] == [str(data.resolve())]


def test_results_dir_resolves_after_overrides():
    write_files({"mine.yaml": "results_dir: results/${dataset}\ndataset: s1"})
    assert load_config("mine.yaml", ["dataset=s2"]).results_dir == Path("results/s2")
    assert load_config("basic", ["results_dir=out/${now:%Y}"]).results_dir == Path("out", time.strftime("%Y"))
    assert load_config("basic", ["results_dir=${now:%f}", "seed=0,1", "budget=1${seed}"]).results_dir.name.isdigit()


def test_quoted_text_stays_text():
    write_files(
        {"rig.csv": RIG, "mine.yaml": "dataset: file\ndataset.path: rig.csv\ndataset.output: 'rpm, filtered'\n"}
    )
    assert [s.load().signals.names for s in make_plan(load_config("mine.yaml")).sources] == [("rpm, filtered",)]
    write_files({"child.yaml": "defaults: [mine]\ndataset.sheet: '2024'\nseed: 'range(2)'"})
    config = load_config("child.yaml")
    assert (config.options["dataset"][0].axes["sheet"], config.values("seed")) == (["2024"], range(2))


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(-9, 9).filter(bool), st.integers(1, 9))
def test_decimal_range_has_no_rounding_error(start, stop, step, decimals):
    actual = parse_axis("x", f"range({start}e-{decimals},{stop}e-{decimals},{step}e-{decimals})")
    assert actual == [float(f"{digits}e-{decimals}") for digits in range(start, stop, step)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("defaults: [typo]", "Unknown setting of abc: 'algorithm.limt'"),
        ("defaults: [mine]", "inherits from itself"),
        ("defaults: [basic@elsewhere]", "cannot be in defaults"),
        ("# @package elsewhere\nseed: 1", "@package"),
        ("hydra.sweep.dir: out", "would have no effect"),
        ("hydra.sweeper.params.sed: 1,2", "Did you mean 'seed'"),
        ("terms: {ny: 1}\nterms.ny: 2", "given twice"),
        ("seed: ???", "needs a value"),
        ("seed: ${budget}\nbudget: ${seed}", "refers to itself"),
        ("seed: ${oc.select:budget,3}", "oc.select is not supported"),
        ("seed: ${nothing:3}", "Cannot resolve"),
        ("budget: ${algorithm.limit}", "setting of exchange"),
        ("results_dir: out/${dataset}\ndataset: s1,s2", "results_dir cannot be swept"),
        ("which: aic,bic\ncriterion: ${which}", "use zip"),
        ("seed: 1,2\nbudget: 1,2,3\nzip: [[seed, budget]]", "seed has 2, budget has 3"),
        ("zip: [[seed, budget]]", "axis in zip: 'budget'"),
        ("dataset.noise: interval(0,1)", "draws=32"),
        ("draws: 4", "needs an interval"),
        ("dataset.noise: tag(log, interval(0,1))\ndraws: 4", "above zero"),
        ("seed: range(1000000000)\ndataset.seed: ${seed}", "too large"),
        (f"seed: range({10**30})", "too many values"),
        ("seed: range(0,1,1e-9)", "more than 1,000,000"),
    ],
)
def test_invalid_sweep_file_raises_a_one_line_error(text, message):
    write_files({"typo.yaml": "algorithm: abc\nalgorithm.limt: 3"})
    with pytest.raises(NarxsweepError, match=message) as error_info:
        list_planned_values(text, keys="seed")
    assert "\n" not in str(error_info.value)


def test_cfg_prints_the_resolved_config_without_writing(in_tmp):
    completed = run_command(
        "run", "basic", "-m", "--cfg", "job", "seed=range(2)", "dataset.seed=${seed}", "algorithm=abc"
    )
    printed = yaml.safe_load(completed.stdout)
    assert (printed["seed"], printed["dataset"]["dc_motor"]["seed"]) == ([0, 1], [0, 1])
    assert printed["algorithm"]["abc"]["limit"] == 50 and printed["interpolated"] == {"dataset.seed": "${seed}"}
    assert not list(in_tmp.iterdir())


def test_draws_are_stratified_and_reproducible():
    text = "algorithm: sweep_plugins.Tunable\nalgorithm.F: tag(log, interval(0.01,100))\nalgorithm.CR: interval(0,2)"
    grid, keys = ["budget=int(interval(1,4))", "draws=16"], "algorithm.F algorithm.CR budget"
    points = list_planned_values(text, *grid, keys=keys)
    weights, rates, budgets = np.transpose(points)
    for shares in ((np.log10(weights) + 2) / 4, rates / 2):
        assert sorted((shares * 16).astype(int)) == list(range(16))
    assert np.bincount(budgets.astype(int)).tolist() == [0, 4, 4, 4, 4]
    assert (
        points
        == list_planned_values(text, *grid, keys=keys)
        != list_planned_values(text, *grid, "draws_seed=1", keys=keys)
    )


def test_more_draws_compute_only_the_new_points():
    grid = ["executor=local", "algorithm=sweep_plugins.Tunable,dma", "algorithm.options.a=interval(0,1)", "seed=0,1"]
    first, more = (narxsweep.run_sweep("basic", [*grid, f"draws={n}"]).runs.set_index("run_id") for n in (3, 5))
    assert (len(first), len(more)) == (8, 12) and more["seconds"][first.index].equals(first["seconds"])
    assert more["options_a"].dropna().between(0, 1).sum() == 10


def test_tied_sweep_counts_only_its_planned_runs():
    narxsweep.run_sweep("basic", ["executor=local", "seed=0,1", "dataset.seed=0,1"])
    results = narxsweep.run_sweep("basic", ["executor=local", "seed=range(3)", "dataset.seed=${seed}"])
    assert results.runs[["seed", "dataset_seed"]].values.tolist() == [[0, 0], [1, 1], [2, 2]]
    all_results = narxsweep.load_results("results/basic")
    assert (len(all_results.runs), all_results.missing["missing"].sum(), results.missing["missing"].sum()) == (5, 0, 0)
    for part in Path("results/basic/runs").iterdir():
        part.unlink()
    assert narxsweep.load_results("results/basic").missing["missing"].tolist() == [2, 2, 1]


AXES = st.lists(st.integers(0, 3), min_size=1, max_size=4)


@given(st.lists(st.builds(Block, AXES, AXES, AXES), min_size=1, max_size=5))
def test_planned_runs_are_the_union_of_their_blocks(blocks):
    union = {run for block in blocks for run in itertools.product(*block)}
    runs = PlannedRuns(list("abcd"), list("wxyz"), merge_blocks(blocks))
    listed = [
        (p, v, s) for p in range(4) for v, s in zip(*runs.select_problem_runs(p, runs.find_missing([])), strict=True)
    ]
    assert len(runs) == len(listed) == len(union) and set(listed) == union
    all_runs = list(itertools.product(range(4), repeat=3))
    rows = pa.Table.from_pylist([{"problem_id": "abcd"[p], "variant_id": "wxyz"[v], "seed": s} for p, v, s in all_runs])
    assert runs.get_run_indices(rows).tolist() == [listed.index(run) if run in union else -1 for run in all_runs]


@pytest.mark.parametrize("text", ["", "# only a comment\n"])
def test_empty_sweep_file_is_rejected(text):
    write_files({"mine.yaml": text})
    with pytest.raises(NarxsweepError, match="is empty"):
        load_config("mine.yaml")


def test_leading_zeros_are_decimal_as_on_the_command_line():
    write_files({"mine.yaml": "seed: [010, 011]"})
    assert load_config("mine.yaml").values("seed") == load_config("basic", ["seed=010,011"]).values("seed") == [10, 11]


def test_octal_number_in_an_option_file_is_rejected():
    write_files({"algorithm/mine.yaml": "defaults: [abc]\nlimit: 010"})
    with pytest.raises(NarxsweepError, match="010 as octal"):
        load_config("basic", ["algorithm=mine"])
