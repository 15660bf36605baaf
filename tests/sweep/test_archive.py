import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pytest
from paths import TESTS

import narxsweep
from narxsweep.cli.archive import execute_archive, execute_reproduce
from narxsweep.errors import NarxsweepError
from narxsweep.sweep.archive.reproduction import _is_safe, describe_difference

SEARCH = """
import importlib, os, pathlib

class Search:
    def search(self, evaluator, rng):
        if os.path.exists(".env"):
            pathlib.Path(".env").read_text()
        count = int(pathlib.Path("priors/count.txt").read_text()) + importlib.import_module("help" + "er").EXTRA
        share = float((pathlib.Path(__file__).parent / "share.txt").read_text())
        evaluator(rng.random((count + int(os.environ.get("EXTRA_SAMPLES", 0)), evaluator.n_candidates)) < share)
"""
SWEEP = """
dataset: file
dataset.path: ../data/rig.csv
dataset.input: u
dataset.output: y
terms: {ny: 2, nu: 2, degree: 2}
estimator: [polynomial, linear]
algorithm: [mine.Search, bpso]
seed: range(4)
executor: local
"""


@pytest.fixture
def project(in_tmp, monkeypatch):
    signals, root = narxsweep.load_dataset("s2").signals, in_tmp / "project" / "study"
    files = {
        "mine.py": SEARCH,
        "helper.py": "EXTRA = 3",
        "share.txt": "0.4",
        "priors/count.txt": "9",
        "study.yaml": SWEEP,
    }
    files |= {".env": "SECRET=hunter2", "unread.txt": "private"}
    files["../data/rig.csv"] = pd.DataFrame({"u": signals.values[1], "y": signals.y}).to_csv(index=False)
    for name, text in files.items():
        (root / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    monkeypatch.chdir(root)
    narxsweep.run_sweep("study.yaml")
    return root


def reproduce(path, run_code=False, sample_size=None, into=None, save=None, max_gigabytes=1):
    return execute_reproduce(path, run_code, sample_size, into, save, max_gigabytes)


@pytest.mark.slow
def test_a_study_reproduces_in_an_empty_home_without_the_originals(project, in_tmp, monkeypatch, capsys):
    execute_archive("results/study", in_tmp / "study.zip")
    with ZipFile(in_tmp / "study.zip") as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist() if name.startswith("files/")}
    assert names == {"mine.py", "helper.py", "share.txt", "count.txt", "rig.csv"}
    listing = capsys.readouterr().out
    assert all(name in listing for name in names) and "Not packed" in listing and ".env" in listing
    monkeypatch.chdir(in_tmp)
    shutil.rmtree(in_tmp / "project")
    kernels = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    environment = os.environ | {"HOME": str(in_tmp / "home"), "XDG_DATA_HOME": "", "XDG_CACHE_HOME": kernels}
    command = [sys.executable, "-m", "narxsweep", "reproduce", "study.zip"]
    refused = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert refused.returncode == 2 and "mine.Search" in refused.stderr and "--run-code" in refused.stderr
    process = subprocess.run([*command, "--run-code"], env=environment, capture_output=True, text=True)
    assert process.returncode == 0 and "12 of 12 runs agree" in process.stdout, process


def test_differing_rows_are_named(project, in_tmp, monkeypatch, capsys):
    execute_archive("results/study", in_tmp / "study.zip")
    assert reproduce(in_tmp / "study.zip", True, sample_size=3) == 0
    assert "3 of 3 runs agree" in capsys.readouterr().out
    monkeypatch.setenv("EXTRA_SAMPLES", "5")
    assert reproduce(in_tmp / "study.zip", True, save=in_tmp / "rows.csv") == 1
    rows = pd.read_csv(in_tmp / "rows.csv")
    assert (rows["agrees"] == rows["algorithm"].isin(["bpso", "linear"])).all() and len(rows) == 12


@pytest.mark.parametrize("name", ["../data/rig.csv", "share.txt"])
def test_changed_inputs_are_not_packed(project, name):
    (project / name).write_text((project / name).read_text().replace("4", "5"))
    with pytest.raises(NarxsweepError, match="has changed"):
        execute_archive("results/study", project / "study.zip")
    assert not (project / "study.zip").exists()


def test_built_in_components_need_no_flag_and_no_file_is_replaced(in_tmp):
    narxsweep.run_sweep("abc_vs_bpso", ["executor=local", "seed=0", "criterion=bic", "results_dir=out"])
    execute_archive("out", in_tmp / "study.zip")
    assert reproduce(in_tmp / "study.zip", into=in_tmp / "copy") == 0
    pd.testing.assert_frame_equal(narxsweep.load_results("copy/results").runs, narxsweep.load_results("out").runs)
    with pytest.raises(NarxsweepError, match="exists"):
        execute_archive("out", in_tmp / "study.zip")
    with pytest.raises(NarxsweepError, match="not an empty directory"):
        reproduce(in_tmp / "study.zip", into=in_tmp / "copy")


@pytest.mark.parametrize("member", ["../outside", "/outside", "a/../../outside", "C:/outside", "..\\outside"])
def test_no_member_is_written_outside_the_directory(in_tmp, member):
    with ZipFile(in_tmp / "bad.zip", "w") as archive:
        archive.writestr("archive.json", json.dumps({"format_version": 1}))
        archive.writestr(member, "x")
    with pytest.raises(NarxsweepError, match="outside the archive"):
        reproduce(in_tmp / "bad.zip", into=in_tmp / "a" / "b")
    assert list(in_tmp.iterdir()) == [in_tmp / "bad.zip"]


def test_oversized_and_foreign_files_are_refused(in_tmp):
    with ZipFile(in_tmp / "big.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("archive.json", bytes(3_000_000))
    with pytest.raises(NarxsweepError, match=r"unpacks to 0\.003 GB; the limit is 0\.001 GB"):
        reproduce(in_tmp / "big.zip", max_gigabytes=0.001)
    for path in (in_tmp / "big.zip", TESTS / "conftest.py"):
        with pytest.raises(NarxsweepError, match="not an archive of narxsweep"):
            reproduce(path)


def test_only_components_count_as_built_in():
    assert _is_safe("algorithm/abc") and _is_safe("narxsweep.estimators.adapters.sklearn.linear_model__Ridge")
    assert not any(
        map(_is_safe, ["os.system", "narxsweep.api.run_sweep", "narxsweep.search.libraries.niapy.import_module"])
    )


def test_the_tolerance_is_relative():
    stored = {
        "terms": ["a"],
        "evaluations": 5,
        "cost": 1e-12,
        "mse_free_run_train": float("nan"),
        "mse_free_run_test": None,
    }
    assert describe_difference(stored, stored | {"cost": 1.0000001e-12}) == ""
    assert describe_difference(stored, stored | {"cost": 1.001e-12}).startswith("cost is")


def test_published_data_is_named_and_not_packed(in_tmp, gas_furnace, capsys):
    results = narxsweep.run_sweep(
        "basic", ["dataset=gas_furnace", "algorithm=dma", "reference.nodes=10", "executor=local"]
    )
    execute_archive("results/basic", in_tmp / "study.zip")
    assert f"gas_furnace ({results.problems['data_id'][0]})" in capsys.readouterr().out
    assert not any(name.startswith("files/") for name in ZipFile(in_tmp / "study.zip").namelist())
