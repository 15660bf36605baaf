"""Storage under faults. After recovery, the rows must equal those of a sweep without faults."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow.parquet as pq
import pytest
from oracles import assert_same_rows, command, run_command, stored_rows
from paths import TESTS

import narxsweep
from narxsweep import NarxsweepError, NarxsweepWarning, load_results
from narxsweep.search.algorithms.exact import Exact
from narxsweep.search.algorithms.exchange import Exchange
from narxsweep.sweep import identity
from narxsweep.sweep.execution import dispatch, result_rows, worker
from narxsweep.sweep.status import read_sweep_status
from narxsweep.sweep.storage import parts
from narxsweep.sweep.storage.reading import find_sweep_record

pytestmark = pytest.mark.slow

GRID = ["algorithm=sweep_plugins.Sampler", "criterion=aic,bic", "seed=range(100)", "algorithm.faults=faults"]
SLOW = [*GRID, "algorithm.pause=0.01"]


@pytest.fixture(autouse=True)
def working_directory(in_tmp, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS / "support"))
    (in_tmp / "faults").mkdir()


def run_sweep(grid, *overrides, directory="out"):
    return narxsweep.run_sweep("basic", [*grid, "executor=local", f"results_dir={directory}", *overrides])


def assert_matches_clean_run(grid):
    run_sweep(grid, directory="clean")
    assert_same_rows(Path("out"), Path("clean"))


def start_sweep_process(grid):
    """Start a sweep in another process, and return once it has stored some rows."""
    process = subprocess.Popen(
        command("run", "basic", *grid, "executor=local", "results_dir=out"), stderr=subprocess.PIPE
    )
    deadline = time.monotonic() + 120
    while not list(Path("out/runs").glob("part-*")):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopped_driver_keeps_stored_rows(signal_number):
    process = start_sweep_process(SLOW)
    before = load_results("out").runs.set_index("run_id")["seconds"]
    process.send_signal(signal_number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == (-signal_number if signal_number == signal.SIGKILL else 130)
    counts = load_results("out").run_counts()
    assert 0 < counts["missing"][0] == 200 - counts["runs"][0]
    assert run_sweep(SLOW).runs.set_index("run_id")["seconds"][before.index].equals(before)
    assert_matches_clean_run(SLOW)


def test_running_sweep_admits_readers_but_no_second_writer():
    process = start_sweep_process(SLOW)
    with pytest.raises(NarxsweepError, match="Another sweep is writing"):
        run_sweep(SLOW)
    row_counts = []
    while process.poll() is None:
        row_counts.append(load_results("out").consistency()["runs"].sum())
    process.communicate()
    assert process.returncode == 0 and row_counts == sorted(row_counts) and row_counts[0] < 200
    assert_matches_clean_run(SLOW)


@pytest.mark.parametrize("writes", [0, 1, 3, 6])
def test_sweep_resumes_after_a_full_disk(monkeypatch, writes):
    run_sweep(GRID, "seed=range(10)")
    allowed_writes = iter(range(writes))

    def fsync(_):
        if next(allowed_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(NarxsweepError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        patch.setattr(dispatch, "WRITE_INTERVAL", 0)
        patch.setattr("narxsweep.sweep.execution.worker.BATCH_TIME_LIMIT", 0)
        run_sweep(GRID)
    assert 20 <= len(load_results("out").runs) < 200
    run_sweep(GRID)
    assert_matches_clean_run(GRID)


def test_crash_during_compaction_duplicates_no_rows(monkeypatch):
    for seeds in range(10, 90, 10):
        run_sweep(GRID, f"seed=range({seeds})")
    unlink = Path.unlink

    def crash(path, **options):
        if path.parent.name == "runs":
            raise KeyboardInterrupt
        unlink(path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", crash)
        run_sweep(GRID)
    assert parts.list_parts(Path("out/runs")).replaced and len(load_results("out").runs) == 200
    run_sweep(GRID)
    assert_matches_clean_run(GRID)


@pytest.mark.parametrize("table", ["runs", "problems"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]])
def test_damaged_part_is_reported_and_recomputed(table, damage):
    run_sweep(GRID)
    part = next(Path("out", table).iterdir())
    part.write_bytes(damage(part.read_bytes()))
    with pytest.warns(NarxsweepWarning, match=part.name):
        load_results("out").consistency()
    with pytest.warns(NarxsweepWarning, match=part.name):
        run_sweep(GRID)
    assert len(list(Path("out/damaged").iterdir())) == 1
    assert_matches_clean_run(GRID)


def test_failed_run_is_stored_and_retried():
    Path("faults/raise").touch()
    for _ in range(2):
        completed = run_command("run", "basic", *GRID, "executor=local", "results_dir=out")
        assert completed.returncode == 1 and "RuntimeError: injected fault" in completed.stderr
        rows = pd.read_parquet("out/runs")
        assert (
            len(rows) == 200
            and 0 < (rows["status"] == "failed").sum() == load_results("out").consistency()["failed"].sum()
        )
    Path("faults/raise").unlink()
    run_sweep(GRID)
    assert_matches_clean_run(GRID)


def test_different_algorithms_share_one_schema():
    for algorithm in ("abc", "dma", "sweep_plugins.Fractional"):
        run_sweep([f"algorithm={algorithm}"])
    schemas = [pq.read_schema(path) for path in Path("out/runs").iterdir()]
    assert all(schema.equals(schemas[0]) for schema in schemas)
    rows = pd.read_parquet("out/runs").set_index("algorithm")
    assert rows["limit"].dropna().to_dict() == {"abc": 50, "Fractional": 0.5}
    assert rows["algorithm_score"]["Fractional"] == "a reserved name" and rows["score"].notna().all()


def test_merged_directories_equal_one_sweep():
    run_sweep(GRID, "seed=range(60)", directory="a")
    run_sweep(GRID, "seed=range(40,100)", directory="b")
    before = stored_rows(Path("a"))
    for _ in range(2):
        assert narxsweep.merge_results(["a", "b"], "out").consistency()["runs"].tolist() == [100, 100]
    pd.testing.assert_frame_equal(stored_rows(Path("a")), before)
    run_sweep(GRID, directory="clean")
    pd.testing.assert_frame_equal(stored_rows(Path("out")), stored_rows(Path("clean")))


def test_merged_settings_supersede_nothing():
    for samples, directory in [(4, "a"), (5, "a"), (6, "b")]:
        run_sweep(GRID, f"algorithm.samples={samples}", "seed=0", directory=directory)
    assert narxsweep.merge_results(["a", "b"], "out").success("samples")["samples"].sort_values().tolist() == [4, 5, 6]


def test_foreign_directory_is_rejected():
    Path("theirs/runs").mkdir(parents=True)
    Path("theirs/runs/mine.parquet").touch()
    with pytest.raises(NarxsweepError, match="no manifest"):
        run_sweep(GRID, directory="theirs")


def test_newer_format_version_is_rejected():
    run_sweep(GRID)
    Path("out/manifest.json").write_text(json.dumps({"format_version": 99}))
    for operation in (lambda: run_sweep(GRID), lambda: load_results("out")):
        with pytest.raises(NarxsweepError, match="format version 99"):
            operation()


@pytest.mark.parametrize(
    "content", ['{"name": "my app"}', "[1]", '{"format_version": 2}', '{"format_version": 9}', "{"]
)
def test_foreign_manifest_is_distinguished_from_a_damaged_one(content):
    Path("theirs").mkdir()
    Path("theirs/manifest.json").write_text(content)
    run_sweep(GRID, "seed=0")
    merge = partial(narxsweep.merge_results, ["out"], "theirs")
    for operation in (partial(run_sweep, GRID, directory="theirs"), partial(load_results, "theirs"), merge):
        with pytest.raises(NarxsweepError, match="not a results directory"):
            operation()
    assert read_tree("theirs") == {Path("theirs/manifest.json"): content.encode()}
    Path("out/manifest.json").write_text(content[:-1])
    with pytest.raises(NarxsweepError, match="damaged"):
        load_results("out")


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


@pytest.mark.parametrize("override", ["executor.address=127.0.0.1:1", "algorithm.limit=0", "terms.ny=2000"])
def test_rejected_sweep_changes_nothing_on_disk(override):
    run_sweep(GRID, "seed=range(3)")
    before = read_tree(".")
    for directory in ("out", "new/directory"):
        with pytest.raises(NarxsweepError):
            run_sweep(["algorithm=abc", override], directory=directory)
    with pytest.raises(NarxsweepError):
        narxsweep.merge_results(["out", "nowhere"], "merged")
    assert read_tree(".") == before


def test_polars_reads_the_directory_while_a_part_is_being_written(monkeypatch):
    run_sweep(GRID, "seed=0")
    row_counts = []
    monkeypatch.setattr(os, "fsync", lambda _: row_counts.append(len(polars.read_parquet("out/runs"))))
    run_sweep(GRID, "seed=1")
    assert row_counts and set(row_counts) == {2}
    assert {path.name for path in Path("out").iterdir()} <= {
        ".lock",
        "manifest.json",
        ".manifest.backup",
        "problems",
        "runs",
    }


def test_non_utf_8_error_is_stored_with_its_causes():
    Path("faults/raise with a cause").touch()
    with pytest.warns(NarxsweepWarning, match="failed"):
        errors = run_sweep(GRID).runs["error"].dropna()
    assert set(errors) == {r"RuntimeError: no table; caused by OSError: cannot open caf\udce9.txt"}


def test_sweep_is_found_by_name():
    Path("second.yaml").write_text("algorithm: abc\nresults_dir: out\nexecutor: local")
    run_sweep(["algorithm=dma"]), narxsweep.run_sweep("second.yaml")
    found = [
        list(find_sweep_record(Path("out"), name).variants.values()) for name in ("basic", "second", "second.yaml")
    ]
    assert found == [["dma"], ["abc"], ["abc"]]
    with pytest.raises(NarxsweepError, match="Did you mean 'second'"):
        find_sweep_record(Path("out"), "secnd")


def test_format_1_directory_loads_and_resumes():
    shutil.copytree(TESTS / "format_1" / "results", "out")
    results = load_results("out")
    assert results.consistency()[["algorithm", "runs", "missing"]].values.tolist() == [["dma", 2, 0], ["sga", 2, 0]]
    assert list(map(str, results.model(results.runs["run_id"][0]).terms)) == list(results.problems["true_terms"][0])
    run_sweep(["algorithm=abc"])
    assert len(load_results("out").runs) == 5


def test_certificate_of_release_0_2_is_not_trusted():
    shutil.copytree(TESTS / "format_1" / "results", "out")
    stored, results = pd.read_parquet("out/problems"), load_results("out")
    assert stored["certified"].all() and results.problems["reference"].tolist() == ["best known"]
    assert results.problems["optimum"].tolist() == stored["optimum"].tolist()
    assert results.problems["lower_bound"].isna().all() and "A rerun is needed" in results.report().read_text()


def test_reference_is_recomputed_after_an_exact_revision(monkeypatch):
    assert identity.REFERENCE_REVISION == Exact.revision
    with monkeypatch.context() as patch:
        patch.setattr(Exact, "revision", Exact.revision - 1)
        false_proof = {"certified": True, "optimum_cost": 1e9, "optimum": 1e9}
        patch.setattr(
            worker,
            "compute_reference_row",
            lambda *arguments: result_rows.compute_reference_row(*arguments) | false_proof,
        )
        old = run_sweep(["algorithm=random", "algorithm.samples=1"])
        assert not old.problems["certified"][0] and old.problems["optimum"][0] < 1e9
    shutil.copytree("out", "old")
    new = run_sweep(["algorithm=random", "algorithm.samples=1"])
    assert new.problems["certified"][0] and not new.runs["success"][0] and len(pd.read_parquet("out/problems")) == 1
    merged = narxsweep.merge_results(["out", "old"], "both").problems
    assert merged["certified"][0] and merged["optimum"][0] == new.problems["optimum"][0]


def test_status_follows_a_sweep_in_another_process():
    with subprocess.Popen(command("run", "basic", *GRID, "algorithm.pause=0.3", "executor=local")) as driver:
        try:
            while not any(Path("results/basic").glob("runs/part-*")):
                assert driver.poll() is None
                time.sleep(0.1)
            running, output = read_sweep_status(Path("results/basic")), run_command("status", "results/basic").stdout
        finally:
            driver.kill()
    assert running.is_running and 0 < running.done < running.planned == 200 and 0 < running.rate < 1 / 0.3
    assert "basic is running" in output and "it needs about" in output
    n_remaining = 200 - len(load_results("results/basic").runs)
    assert (
        f"has stopped: {200 - n_remaining} of 200 runs done, 0 failed, {n_remaining} left"
        in run_command("status", "results/basic").stdout
    )


def test_status_counts_the_failures_of_one_sweep():
    run_sweep(["algorithm=abc"])
    Path("faults/raise").touch()
    with pytest.warns(NarxsweepWarning, match="failed"):
        failed = (run_sweep(GRID).runs["status"] == "failed").sum()
    assert failed and read_sweep_status(Path("out"))[:6] == ("basic", 200, 200 - failed, failed, False, None)


def test_rows_of_a_revised_algorithm_are_recomputed_not_pooled(monkeypatch):
    def run_ids():
        return narxsweep.run_sweep("basic", ["algorithm=exchange,dma", "results_dir=out"]).runs["run_id"]

    first = run_ids()
    monkeypatch.setattr(Exchange, "revision", Exchange.revision + 1)
    assert (run_ids() == first).tolist() == [False, True]
    with pytest.warns(NarxsweepWarning, match="superseded"):
        assert load_results("out").runs["superseded"].sum() == 1


def test_replay_warns_if_terms_differ(monkeypatch):
    results = narxsweep.run_sweep("basic", ["algorithm=exchange", "results_dir=out"])
    monkeypatch.setattr(
        Exchange, "search", lambda self, evaluator, rng: evaluator(np.arange(evaluator.n_candidates) == 1)
    )
    with pytest.warns(NarxsweepWarning, match="found other terms"):
        results.replay(results.runs["run_id"][0])


@pytest.mark.parametrize("directory_name", ["results", "basic"])
def test_wrong_directory_name_suggests_the_results_directory(directory_name):
    narxsweep.run_sweep("basic")
    with pytest.raises(NarxsweepError, match=r"Did you mean results.basic\?"):
        load_results(directory_name)
