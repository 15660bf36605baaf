from collections import Counter

import pytest

from narxsweep import NarxsweepError
from narxsweep.sweep.config.catalog import list_builtin_sweeps
from narxsweep.sweep.config.loading import load_config
from narxsweep.sweep.plan import make_plan


def load_plan(sweep, *overrides):
    return make_plan(load_config(sweep, overrides))


def count_runs_per_problem(plan):
    return {name: n * len(plan.runs.seeds) for name, n in Counter(v.method.name for v in plan.variants).items()}


def test_abc_vs_bpso_plans_180_and_45_runs_on_12_problems():
    plan = load_plan("abc_vs_bpso")
    assert count_runs_per_problem(plan) == {"abc": 180, "bpso": 45}
    assert [problem.n_candidates for problem in plan.problems] == [14] * 12


@pytest.mark.parametrize("name", list_builtin_sweeps())
def test_every_builtin_sweep_composes(name):
    assert all(load_config(name).options.values())


@pytest.mark.parametrize(
    ("overrides", "counts"),
    [
        (["algorithm.limit=10,50"], {"abc": 90, "bpso": 45}),
        (["algorithm=bpso"], {"bpso": 45}),
        (["algorithm.transfer=sigmoid,threshold", "seed=range(2)"], {"abc": 120, "bpso": 60}),
        (["algorithm.bpso.swarm_size=5", "seed=1,1"], {"abc": 60, "bpso": 3}),
        (["algorithm=glob(*ga)", "budget=10,20"], {"mga": 6, "sga": 6}),
    ],
)
def test_setting_multiplies_only_algorithms_that_have_it(overrides, counts):
    assert count_runs_per_problem(load_plan("abc_vs_bpso", *overrides)) == counts


def test_term_precedence_is_override_then_sweep_then_data_set():
    assert [p.n_candidates for p in load_plan("basic", "dataset=s1,dma_model1").problems] == [165, 20]
    assert {p.n_candidates for p in load_plan("abc_vs_bpso", "dataset=s1").problems} == {14}
    assert {p.n_candidates for p in load_plan("abc_vs_bpso", "terms.ny=1,[2,5,9]").problems} == {9, 20}


def test_user_sweep_extends_a_builtin_sweep(tmp_path):
    directory = tmp_path / "my studies (2)"
    (directory / "conf" / "dataset").mkdir(parents=True)
    (directory / "conf" / "dataset" / "noisy.yaml").write_text("defaults: [dc_motor]\nnoise: 0.01\n")
    (directory / "abc_vs_bpso.yml").write_text(
        "defaults: [abc_vs_bpso]\ndataset: noisy\nalgorithm: bpso\nterms.ny: [1, 3]\n"
    )
    plan = load_plan(directory / "abc_vs_bpso.yml", "preprocessing=glob(pp*,exclude=pp4)")
    assert count_runs_per_problem(plan) == {"bpso": 45} and len(plan.problems) == 18
    assert plan.sources[0].choice.settings.items() >= {"noise": 0.01, "length": 1000}.items()


def test_path_is_relative_to_its_sweep_file(tmp_path):
    (tmp_path / "rig.csv").write_text("a,b (V),c\n" + "".join(f"{i % 3},{i % 5},{i % 7}\n" for i in range(40)))
    sweep = "dataset: file\ndataset.path: rig.csv\ndataset.input: [a, b (V)]\ndataset.output: c\n"
    (tmp_path / "mine.yaml").write_text(sweep)
    assert load_plan(tmp_path / "mine.yaml").sources[0].load().signals.names == ("c", "a", "b (V)")
    outputs = load_plan(tmp_path / "mine.yaml", "dataset.input=0", "dataset.output='b (V)',2").sources
    assert [source.load().signals.names for source in outputs] == [("b (V)", "a"), ("c", "a")]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm.limt=3", "Did you mean 'algorithm.limit'"),
        ("algoritm=abc", "Did you mean 'algorithm'"),
        ("terms.degre=3", "Did you mean 'terms.degree'"),
        ("dataset=gas_furnance", "Did you mean 'gas_furnace'"),
        ("criterion=FPE", "Did you mean 'fpe'"),
        ("algorithm.transfer=sigmod", "Did you mean 'sigmoid'"),
        ("algorithm=bpso algorithm.limit=5", "setting of bpso: 'algorithm.limit'"),
        ("algorithm.swarm_size=2", "swarm_size=2 .* greater than or equal to 4"),
        ("algorithm.iterations=1.5", "iterations=1.5 is not possible"),
        ("algorithm.iterations=true", "should be a number"),
        ("seed=-1", "seed=-1 is not possible"),
        ("seed=1..5", "write 1,2,3 or range"),
        ("seed=[1,2]", "write 1,2,3 or range"),
        ("algorithm=[abc,bpso]", "algorithm=a,b in a command"),
        ("workers=1", "Did you mean 'executor.workers'"),
        ("limit=5", "Did you mean 'algorithm.limit'"),
        ("algorithm.sga.population=5", "sga is not chosen"),
        ("seed=range(0)", "no values"),
        ("seed=range(", "Cannot read seed"),
        ("seed=glob(*)", "not a group"),
        ("seed", "KEY=VALUE"),
        ("dataset.noise=nan", "dataset.noise=nan"),
        ("dataset=file", "dataset.path needs a value"),
        ("executor=ray,local", "cannot be swept"),
        ("algorithm=dma algorithm.n_terms=15", "at most 14 terms"),
        ("algorithm=mga algorithm.kept=0.9", "add up to 1.6"),
        ("algorithm=no.such", "Cannot load _target_"),
        ("terms.ny=40 terms.degree=4", "163,184 candidate terms"),
        ("seed=range(1000000000)", "900,000,000,000 runs"),
        ("dataset.seed=range(1000000000000)", "too large"),
    ],
)
def test_invalid_override_raises_a_one_line_error(overrides, message):
    with pytest.raises(NarxsweepError, match=message) as error_info:
        load_plan("abc_vs_bpso", *overrides.split())
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("algorithm: bpso\nalgorithm.limit: 5", "algorithm.limit"),
        ("seeds: 3", "Did you mean 'seed'"),
        ("defaults: [abc_vs_pso]", "Did you mean 'abc_vs_bpso'"),
        ("algorithm: {limit: 5}", "setting of exchange: .algorithm.limit"),
        ("seed: [1, 2", "Cannot read"),
        ("seed: 1\nseed: 2", "line 2: found duplicate key seed"),
        ("algorithm: [{abc: {limit: 5}}, bpso]", "takes only names"),
        ("- 1", "keys and values"),
        ("seed: ${nowhere}", "nowhere"),
    ],
)
def test_invalid_sweep_file_is_rejected(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(NarxsweepError, match=message):
        load_plan(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("line", "override", "candidates"),
    [
        ("terms.functions: [abs, sign]", "terms.functions=[abs,sign]", [12]),
        ("terms.functions: [[abs], [sign]]", "terms.functions=abs,sign", [8, 8]),
        ("terms.functions: ['clip(-1,1)', 'sign(y(t-1))']", "terms.functions=['clip(-1,1)','sign(y(t-1))']", [9]),
        ("terms.degree: [1, 3]", "terms.degree=1,3", [4, 20]),
        ("terms.degree: [[1, 2]]", "terms.degree=[1,2]", [9]),
        ("terms.degree: {y: 1, u: 2}", "terms.degree={y:1,u:2}", [9]),
        ("terms.degree: {u: [1, 2]}", "terms.degree.u=1,2", [4, 9]),
    ],
)
def test_term_settings_are_equivalent_in_file_and_override(tmp_path, line, override, candidates):
    (tmp_path / "linear.yaml").write_text("dataset: s2\nterms: {ny: 1, nu: 2, degree: 1}")
    (tmp_path / "own.yaml").write_text(f"defaults: [linear]\n{line}")
    for plan in (load_plan(tmp_path / "own.yaml"), load_plan(tmp_path / "linear.yaml", override)):
        assert [problem.n_candidates for problem in plan.problems] == candidates


def test_unquoted_function_with_comma_raises_a_quoting_hint(tmp_path):
    (tmp_path / "own.yaml").write_text("terms.functions: [abs, clip(-1,1)]")
    for sweep, *overrides in ([tmp_path / "own.yaml"], ["basic", "terms.functions=[abs,clip(-1,1)]"]):
        with pytest.raises(NarxsweepError, match=r"(?i)quote"):
            load_plan(sweep, *overrides)
