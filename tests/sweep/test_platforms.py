"""The paths for Windows and macOS, tested by removing a POSIX call or simulating its error."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import oracles
import pandas as pd
import pytest

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.sweep.config.overrides import parse_overrides
from narxsweep.sweep.execution import ray_session
from narxsweep.utils import atomic_files, threads

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp")]


def test_ray_session_directory_on_windows_is_in_the_temporary_directory(in_tmp, monkeypatch):
    (long_path := in_tmp / "AppData" / "Local" / "Temp").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(long_path))
    with mock.patch.object(sys, "platform", "win32"):
        directory = ray_session.create_session_directory()
    with directory as path:
        assert Path(path).parent == long_path


def test_time_limit_stops_a_run_without_posix_signal_calls(monkeypatch):
    for name in ("setitimer", "getitimer", "SIGALRM", "pthread_kill"):
        monkeypatch.delattr(signal, name, raising=False)
    overrides = ["algorithm=sweep_plugins.Endless", "seed=range(6)", "executor=local", "executor.time_limit=0.2"]
    with pytest.warns(narxsweep.NarxsweepWarning, match="time limit"):
        assert set(narxsweep.run_sweep("basic", overrides).runs["status"]) == {"ok", "failed"}


def test_parts_that_cannot_be_deleted_do_not_abort_or_duplicate():
    def run_seeds(count):
        return narxsweep.run_sweep(
            "basic", ["algorithm=dma", f"seed=range({count})", "executor=local", "results_dir=out"]
        )

    def unlink_unless_parquet(path, missing_ok=False, unlink=Path.unlink):
        if path.suffix == ".parquet":
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, missing_ok)

    with mock.patch.object(Path, "unlink", unlink_unless_parquet):
        for count in range(1, 20):  # enough parts for two compactions
            assert sorted(run_seeds(count).runs["seed"]) == list(range(count))
    run_seeds(19)
    assert len(pd.read_parquet("out/runs")) == 19


def test_replacing_an_open_file_is_retried():
    errors = [PermissionError(13, "Access is denied")] * 3

    def replace_when_closed(source, target, replace=Path.replace):
        if errors:
            raise errors.pop()
        replace(source, target)

    with mock.patch.object(Path, "replace", replace_when_closed):
        atomic_files.write_atomically(Path("manifest.json"), b"new")
    assert Path("manifest.json").read_bytes() == b"new"


def test_file_that_stays_open_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(atomic_files, "REPLACE_TIMEOUT", 0.1)
    monkeypatch.setattr(Path, "replace", mock.Mock(side_effect=PermissionError(13, "Access is denied")))
    with pytest.raises(NarxsweepError, match="another program has it open"):
        atomic_files.write_atomically(Path("out.csv"), b"new")


@pytest.mark.parametrize("path", [r"\\server\share\res", r"C:\data\(old)\rig.csv", r"..\runs\[1]", "D:\\"])
def test_windows_path_in_an_override_keeps_its_backslashes(path):
    assert parse_overrides([f"results_dir={path}"]) == {"results_dir": [path]}


def test_list_of_windows_paths_keeps_its_backslashes():
    assert parse_overrides([r"dataset.path=\\a\b.csv,C:\c.csv"]) == {"dataset.path": [r"\\a\b.csv", r"C:\c.csv"]}


def test_accelerate_is_limited_to_one_thread_and_restored(monkeypatch):
    library = mock.Mock(**{"BLASGetThreading.return_value": 0})
    monkeypatch.setattr(threads, "_load_accelerate", lambda: library)
    with threads.limit_blas_threads():
        assert library.BLASSetThreading.call_args_list == [mock.call(1)]
    assert library.BLASSetThreading.call_args_list == [mock.call(1), mock.call(0)]


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_driver_stays_in_its_process_group_when_ray_starts_its_reaper():
    program = """
import os
from unittest import mock
from narxsweep.sweep.execution.ray_session import open_ray_session
group = os.getpgrp()
with mock.patch("ray._private.utils.detect_fate_sharing_support", return_value=False), open_ray_session(None, 1):
    print(os.getpgrp() == group != os.getpid())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120).strip() == "True"


def test_results_directory_may_have_a_colon():
    assert len(narxsweep.run_sweep("basic", ["results_dir=study:1", "executor=local"]).runs) == 1
    assert oracles.run_command("status", "study:1").stdout.startswith("basic has finished")


def test_unsupported_url_is_rejected_before_any_run():
    with pytest.raises(NarxsweepError, match="gs:// is not supported"):
        narxsweep.run_sweep("basic", ["results_dir=gs://bucket/study"])
    assert not list(Path().iterdir())
