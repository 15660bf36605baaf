"""Files that release 0.3.0 wrote, which every later release must open whole. Never regenerate them."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from paths import TESTS

import narxsweep

FROZEN = TESTS / "format_2"


@pytest.fixture
def results(in_tmp):
    shutil.copytree(FROZEN / "results", "results")
    return narxsweep.load_results("results")


def read_frozen_rows(table):
    return [row for part in (FROZEN / "results" / table).iterdir() for row in pq.read_table(part).to_pylist()]


def contains_json(actual, expected):
    """Return True if `actual` contains everything in `expected`. It may have additional keys."""
    if isinstance(expected, dict):
        return all(key in actual and contains_json(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(contains_json, actual, expected, strict=True))
    return actual == expected


def test_every_stored_value_is_read(results):
    runs, problems = read_frozen_rows("runs"), read_frozen_rows("problems")
    assert (len(results.runs), len(results.problems)) == (len(runs), len(problems)) == (12, 4)
    for row in runs:
        np.testing.assert_equal({name: results.run(row["run_id"])[name] for name in row}, row)
    proofs = {"certified", "lower_bound", "proved_size", "front_proved_size"}  # which a later release may distrust
    for row in problems:
        read = results.problem(row["problem_id"])
        assert {name for name in row if repr(read[name]) != repr(row[name])} <= proofs


def test_statistics_are_unchanged(results):
    counts = results.success()[["algorithm", "runs", "failed", "successes"]]
    assert counts.to_numpy().tolist() == [["dma", 4, 0, 2], ["Singles", 8, 4, 0]]
    assert results.run_counts()["missing"].sum() == 0 and "it was told to fail" in results.describe_failures()


def test_stored_models_are_unchanged(results):
    for run in results.runs.query("status == 'ok'").itertuples():
        model = results.model(run.run_id)
        assert (list(map(str, model.terms)), list(model.coefficients)) == (list(run.terms), list(run.coefficients))


def test_repr_summarises_the_results(results):
    assert repr(narxsweep.merge_results("results", "copy")).endswith("copy: 12 runs of dma, Singles on 4 problems>")


def test_invalid_id_or_setting_names_the_right_column(results):
    for call, hint in [
        (lambda: results.model(0), "column run_id"),
        (lambda: results.best_model(results.problems["problem"][0]), "column problem_id"),
        (lambda: results.success(by="algorithm.fail"), "column 'fail'"),
        (lambda: results.success(by="dataset.length"), "column 'dataset_length'"),
    ]:
        with pytest.raises(narxsweep.NarxsweepError, match=hint):
            call()


def test_replay_uses_the_stored_code(results):
    run = results.runs.query("algorithm == 'Singles' and status == 'ok'").iloc[0]
    with pytest.warns(narxsweep.NarxsweepWarning):
        assert list(map(str, results.replay(run["run_id"]).terms)) == list(run["terms"])


@pytest.mark.filterwarnings("ignore::narxsweep.NarxsweepWarning")
def test_resumed_sweep_keeps_its_problems_and_every_stored_row(results):
    shutil.copy(next(FROZEN.glob("results/user_code/*/mine.py")), ".")
    shutil.copy(FROZEN / "frozen.yaml", ".")
    before = results.runs
    after = narxsweep.run_sweep("frozen.yaml", ["results_dir=results"])
    assert after.missing["missing"].sum() == 0
    assert set(after.runs["problem_id"]) == set(before["problem_id"])
    assert set(before["run_id"]) <= set(narxsweep.load_results("results").runs["run_id"])


@pytest.mark.parametrize("name", ["model.json", "coupled.json"])
def test_model_file_round_trips_with_unchanged_predictions(name, tmp_path):
    model, expected = narxsweep.load_model(FROZEN / name), json.loads((FROZEN / "predictions.json").read_text())[name]
    u, y = np.sin(np.arange(12)), np.cos(np.arange(12)) / 2
    outputs = np.column_stack([y, -y]) if name == "coupled.json" else y
    np.testing.assert_allclose(model.simulate(u, outputs), expected["simulate"], rtol=1e-12)
    np.testing.assert_allclose(model.predict(u, outputs), expected["predict"], rtol=1e-12)
    model.save(tmp_path / name)
    saved, frozen = (json.loads((directory / name).read_text()) for directory in (tmp_path, FROZEN))
    assert contains_json(saved | {"format_version": 2}, frozen)
