import subprocess
import sys
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest

import narxsweep
from narxsweep.cli import app

U, Y = oracles.noisy_system(0, 400)
FIT = "fit rig.csv -u 1 -y 2 terms.ny=2 terms.nu=2 terms.degree=2 --save m.json"


@pytest.fixture
def cli(in_tmp, monkeypatch, capsys):
    pd.DataFrame({"time": np.arange(400) / 10, "Volts": U, "=rpm": Y}).to_csv("rig.csv", index=False)
    monkeypatch.setattr("warnings.showwarning", None)

    def run_cli(line):
        monkeypatch.setattr(sys, "argv", ["narxsweep", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            app.main()
        return exit_info.value.code, *capsys.readouterr()

    return run_cli


def test_cli_import_loads_no_heavy_library():
    script = "import sys, narxsweep.cli.app; print(*{'numpy', 'numba', 'pandas', 'ray', 'hydra'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_list_prints_builtin_options(cli):
    exit_code, stdout, _ = cli("list")
    assert exit_code == 0 and all(
        text in stdout for text in ["abc_vs_bpso", "Box and Jenkins", "transfer=sigmoid", "pp4"]
    )


def test_list_of_one_group_tolerates_invalid_option(cli):
    Path("algorithm").mkdir()
    Path("algorithm/wide.yaml").write_text("defaults: [bpso]\nswarm_size: 99\n")
    Path("algorithm/broken.yaml").write_text("defaults: [bsop]\n")
    exit_code, stdout, _ = cli("list algorithms")
    assert exit_code == 0 and "swarm_size=99" in stdout and "bsop" in stdout and "pp4" not in stdout


def test_list_filters_by_name(cli):
    assert "equation=" in cli("list s1")[1] and "s2" not in cli("list s1")[1]


def test_sweep_file_suffix_is_optional(cli):
    Path("mine.yaml").write_text("seed: range(7)\n")
    assert "mine: 1 problem, 7 runs" in cli("run mine --dry-run")[1]


def test_dry_run_only_prints_counts(cli):
    exit_code, stdout, _ = cli("run abc_vs_bpso --dry-run")
    rows = [line.split() for line in stdout.splitlines()]
    assert exit_code == 0 and ["abc", "60", "3", "180", "2,160"] in rows and ["bpso", "15", "3", "45", "540"] in rows
    assert not Path("results").exists()


def test_sweep_workflow_from_run_to_merge(cli):
    line = "run abc_vs_bpso preprocessing=pp1 criterion=mdl algorithm.iterations=100 executor=local"
    exit_code, stdout, _ = cli(line)
    results = narxsweep.load_results("results/abc_vs_bpso")
    assert exit_code == 0 and all(f"{row.successes}/{row.runs}" in stdout for row in results.consistency().itertuples())
    assert all(term in stdout for term in results.problems["optimal_terms"][0]) and "in test" in stdout
    assert "All 75 runs are already stored" in cli(line)[1]
    assert cli("report results/abc_vs_bpso")[0] == 0 and Path("results/abc_vs_bpso/report.html").exists()
    assert "75 runs" in cli("merge both results/abc_vs_bpso")[1]


def test_fit_reports_errors_on_held_out_rows(cli):
    exit_code, stdout, _ = cli(
        "fit rig.csv -u volts -y 2 terms.ny=2 terms.nu=2 terms.degree=2 --save m.json --plot v.png --export m.c"
    )
    model, expected = narxsweep.load_model("m.json"), narxsweep.fit(U[:301], Y[:301], ny=2, nu=2, degree=2)
    np.testing.assert_allclose(model.coefficients, expected.coefficients)
    test_validation = expected.validate(U, Y, skip=301)
    assert (
        exit_code == 0
        and "=rpm(t-2)*Volts(t-1)" in stdout
        and "±" in stdout
        and f"not used for fitting:\n{test_validation}".replace("(u", "(Volts") in stdout
    )
    assert Path("v.png").read_bytes().startswith(b"\x89PNG") and Path("m.c").read_text() == model.export("c", "m")


def test_explicit_algorithm_or_test_file_disables_holdout(cli):
    Path("test.csv").write_text(Path("rig.csv").read_text())
    for arguments in ("algorithm=dma", "--test test.csv"):
        cli(f"fit rig.csv -u 1 -y 2 terms.ny=2 terms.nu=2 {arguments} --save m.json")
        assert narxsweep.load_model("m.json").n_rows == 398


def test_predict_matches_columns_by_name(cli):
    cli("fit rig.csv -u 1 -y 2 --save m.json")
    model, (u, y) = narxsweep.load_model("m.json"), oracles.noisy_system(1)
    pd.DataFrame({"=RPM": y, "volts": u}).to_csv("new.csv", sep=";", decimal=",", index=False)
    pd.DataFrame({"volts": u}).to_csv("inputs.csv", index=False)
    for arguments, expected in {
        "new.csv": model.simulate(u, y),
        "new.csv --steps 3": model.predict(u, y, 3),
        "inputs.csv --initial 0.5": model.simulate(u, [0.5, 0.5]),
    }.items():
        assert cli(f"predict m.json {arguments} --save out.csv")[0] == 0
        np.testing.assert_allclose(pd.read_csv("out.csv")["'=rpm_predicted"], expected, atol=1e-12)


def test_predict_without_measured_output_requires_initial_value(cli):
    cli(FIT)
    pd.DataFrame({"volts": U}).to_csv("inputs.csv", index=False)
    assert "--initial" in cli("predict m.json inputs.csv")[2]


def test_predict_uses_model_decimation(cli):
    np.savetxt("held.txt", np.repeat(np.column_stack([U, Y]), 3, axis=0))
    cli("fit held.txt -u 0 -y 1 --decimate 3 --save m.json")
    assert cli("predict m.json held.txt --save out.csv")[0] == 0
    np.testing.assert_allclose(
        pd.read_csv("out.csv")["y_predicted"], narxsweep.load_model("m.json").simulate(*np.repeat([U, Y], 3, axis=1))
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run abc_vs_pso", "Did you mean 'abc_vs_bpso'"),
        ("run mine.yaml", "no sweep file"),
        ("run basic results_dir=rig.csv", "Cannot write"),
        ("run .", "repeat its command"),
        ("report .", "not a results directory"),
        ("run basic ny=3", "Did you mean 'terms.ny'"),
        ("run basic dataset=rig.csv", "dataset=file dataset.path=rig.csv"),
        ("list algoritm", "Did you mean 'algorithm'"),
        ("fit rig.csv -u 1 0 -y 2", "its own -u"),
        ("merge a b", "not a results directory"),
        ("fit rig.csv -u volt -y 2", "Did you mean 'Volts'"),
        ("fit none.csv -u 1 -y 2", "none.csv"),
        ("fit rig.csv -u 1 -y 2 --save rig.csv", "is not a narxsweep model file"),
        ("fit rig.csv -u 1 -y 2 --save no/m.json", "does not exist"),
        ("fit rig.csv -u 1 -y 2 --export m.f90", "suffix"),
        ("fit rig.csv -u 1 -y 2 terms.ny=2,3", "takes one value"),
        ("fit rig.csv -u 1 -y 2 degree=3", "Did you mean 'terms.degree'"),
        ("predict rig.csv rig.csv", "not a narxsweep model"),
    ],
)
def test_usage_error_prints_one_line(cli, line, message):
    exit_code, _, stderr = cli(line)
    assert exit_code == 2 and message in stderr and stderr.count("\n") == 1


def test_decimated_model_has_consistent_sample_time(cli):
    u, y = np.repeat([U, Y], 20, axis=1)
    pd.DataFrame({"time": np.arange(8000) / 100, "u": u, "y": y}).to_csv("fast.csv", index=False)
    exports = [f"m.{suffix}" for suffix in ("txt", "tex", "py", "c", "m")]
    orders = "terms.ny=2 terms.nu=2 terms.degree=2 algorithm=exchange"
    _, stdout, _ = cli(
        f"fit fast.csv -u u -y y {orders} --decimate 20 --save m.json --export {' --export '.join(exports)}"
    )
    saved = narxsweep.load_model("m.json")
    direct = narxsweep.fit(u, y, ny=2, nu=2, degree=2, algorithm="exchange", decimate=20, sample_time=0.01)
    for model in saved, direct:
        assert (model.decimation, model.sample_time) == (20, pytest.approx(0.2))
        assert f"free-run: RMSE {model.validate(u, y).free_run.rmse:.4g}," in stdout
    for path in exports:
        assert all(fragment in Path(path).read_text() for fragment in ("sample time is 0.2.", "One step is 20 samples"))
    exec(Path("m.py").read_text(), namespace := {})
    np.testing.assert_allclose(namespace["simulate"](U, Y[:2]), saved.simulate(u, y)[::20], atol=1e-12)


def test_fit_reports_divergence_on_test_rows(cli):
    u = np.random.default_rng(0).uniform(-0.3, 0.3, 400)
    y = narxsweep.Model.from_equation("0.5y(t-1)^2 + u(t-1)").simulate(u, 0)
    np.savetxt("diverging.txt", np.column_stack([np.where(np.arange(400) > 350, 3, u), y]))
    exit_code, stdout, stderr = cli(
        "fit diverging.txt -u 0 -y 1 terms.ny=1 terms.nu=1 algorithm=exchange --holdout 0.25"
    )
    training, testing = stdout.split("test rows that")
    assert (
        exit_code == 1 and "DIVERGED" not in training and "DIVERGED at sample 35" in testing and "Try a lower" in stderr
    )


def test_commands_replace_only_generated_files(cli):
    exports = "".join(f" --export m.{suffix}" for suffix in ("txt", "tex", "py", "c", "m"))
    lines = [f"fit rig.csv -u 1 -y 2 algorithm=dma terms.ny=2 terms.nu=2 terms.degree=2 --save m.json{exports}"]
    lines += ["predict m.json rig.csv --save out.csv"]
    assert [cli(line)[0] for line in 2 * lines] == [0] * 4
    data = Path("rig.csv").read_text()
    Path("other.txt").write_text(data)
    for line in lines[0].replace("m.json", "other.txt"), lines[0] + " --export other.txt", lines[1][:-7] + "other.txt":
        exit_code, _, stderr = cli(line)
        assert exit_code == 2 and "is kept" in stderr and Path("other.txt").read_text() == data


@pytest.mark.parametrize("newest_first", [False, True])
def test_predict_saves_timestamped_forecast_when_output_ends_early(cli, newest_first):
    cli(FIT + " --time false")
    timestamps = pd.date_range("2024-01-30", periods=400, freq="h").strftime("%d/%m/%Y %H:%M")
    frame = pd.DataFrame({"Date": timestamps, "Volts": U, "=rpm": np.where(np.arange(400) < 380, Y, np.nan)})
    frame[:: -1 if newest_first else 1].to_csv("early.csv", index=False)
    for _ in range(2):
        exit_code, stdout, _ = cli("predict m.json early.csv --level 0.8 --save out.csv")
        assert exit_code == 0 and "Forecast 20 samples" in stdout and "80 % interval" in stdout
    saved, expected = pd.read_csv("out.csv"), narxsweep.load_model("m.json").forecast(U, Y[:380], level=0.8)
    assert saved["Date"].tolist() == list(timestamps) and saved["'=rpm_low"][:380].isna().all()
    np.testing.assert_allclose(saved[["'=rpm_predicted", "'=rpm_low", "'=rpm_high"]][380:], expected, atol=1e-12)


def test_show_reports_analysis_at_operating_point(cli):
    cli(FIT)
    exit_code, stdout, _ = cli("show m.json --at Volts=0.5 --plot a.png")
    linear = narxsweep.load_model("m.json").linearize(0.5)
    assert (
        exit_code == 0 and str(linear) in stdout and "Static curve" in stdout and Path("a.png").stat().st_size > 10_000
    )
    assert cli("show m.json --at 0.5")[1] in stdout + "\n"


def test_show_rejects_invalid_operating_point(cli):
    cli(FIT)
    for at in "--at x", "--at amps=1", "--at 1 --at 2", "--at nan":
        exit_code, _, stderr = cli(f"show m.json {at}")
        assert exit_code == 2 and "--at" in stderr and stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("equation", "finding"),
    [
        ("1.5y(t-1) - 0.5y(t-1)^3 + u(t-1)", "3 equilibria at u = 0"),
        ("y(t-1)^2 + 9 + u(t-1)", "no equilibrium"),
        ("y(t-1) + u(t-1)", "infinitely many"),
        ("0.5y(t-1) + 1", "y = 2: stable"),
        ("u1(t)^2 + u3(t)", "Static gain from u3 to y: 1"),
    ],
)
def test_show_reports_equilibria(cli, equation, finding):
    narxsweep.Model.from_equation(equation).save("m.json")
    exit_code, stdout, _ = cli("show m.json --plot a.svg")
    assert exit_code == 0 and finding in stdout


def test_show_omits_branch_of_unstable_equilibrium_outside_training_range(cli):
    y = narxsweep.Model.from_equation("0.5y(t-1) + 0.01y(t-1)^2 + u(t-1)").simulate(U, 0.0)
    narxsweep.fit(U, y, ny=1, nu=1, degree=2, algorithm="dma", n_terms=3).save("m.json")
    exit_code, stdout, _ = cli("show m.json --at 0")
    assert exit_code == 0 and "2 equilibria" in stdout and "The one at y = 50 is unstable" in stdout
    assert stdout.count("Linearised at") == 1 and stdout.count("yes\n") == 7 and " no\n" not in stdout


def test_commands_support_multiple_outputs(cli):
    second = 0.5 * np.roll(Y, 1) - np.roll(U, 1) ** 2
    np.savetxt("two.txt", np.column_stack([U, Y, second])[2:])
    np.savetxt("inputs.txt", U)
    line = "fit two.txt -u 0 -y 1 -y 2 terms.ny=2 terms.nu=2 terms.degree=2 --save m.json --plot v.png --export rig.c"
    exit_code, stdout, _ = cli(line)
    model = narxsweep.load_model("m.json")
    assert exit_code == 0 and stdout.count("free-run: RMSE") == 4 and "rig_step(" in Path("rig.c").read_text()
    assert list(map(str, model.terms[1])) == ["y1(t-1)", "u(t-1)^2"]
    assert cli("predict m.json inputs.txt --initial 1 --initial 2 --save out.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")[["y1_predicted", "y2_predicted"]], model.simulate(U, [1, 2]))
    assert "Static gain from u to y2" in cli("show m.json --plot a.png")[1]
    assert "once for each" in cli("predict m.json two.txt -y 1")[2] and "twice" in cli(line + " -y 1")[2]
