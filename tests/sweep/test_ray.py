import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
import pytest
from oracles import assert_same_rows, command, run_command
from paths import TESTS

import narxsweep
from narxsweep import NarxsweepError, load_results
from narxsweep.sweep.execution import ray_executor, remote
from narxsweep.sweep.execution.ray_session import LOOPBACK_ONLY, NO_REPORTING, disable_auxiliary_processes
from narxsweep.utils.kernel_cache import get_marker_path

pytestmark = pytest.mark.slow

STUDY = ["abc_vs_bpso", "algorithm=abc,bpso,dma,validated", "algorithm.iterations=50", "algorithm.limit=10", "seed=0"]


@pytest.fixture(autouse=True)
def working_directory(in_tmp, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def run_locally(sweep, *overrides):
    narxsweep.run_sweep(sweep, [*overrides, "executor=local", "results_dir=local"])
    return Path("local")


def write_user_sweep(directory, **settings):
    """Write a sweep file next to a user algorithm, outside the working directory."""
    directory.mkdir()
    shutil.copy(TESTS / "support" / "sweep_plugins.py", directory)
    lines = {"algorithm": "sweep_plugins.Sampler", "algorithm.faults": directory.name, "seed": "range(30)"} | settings
    (directory / "own.yaml").write_text("".join(f"{key}: {value}\n" for key, value in lines.items()))
    return directory / "own.yaml"


def wait_until(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_ray_rows_equal_local_rows_and_environment_is_restored():
    narxsweep.run_sweep(STUDY[0], [*STUDY[1:], "executor=ray", "executor.workers=3", "results_dir=ray"])
    assert_same_rows(Path("ray"), run_locally(*STUDY))
    assert not {"RAY_AUTH_TOKEN", *LOOPBACK_ONLY} & set(os.environ)


def test_private_ray_runs_inside_a_ray_job(monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", '{"runtime_env": {"env_vars": {"A": "1"}}, "metadata": {}}')
    assert narxsweep.run_sweep("basic", ["executor=ray"]).runs["status"].tolist() == ["ok"]
    assert "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def test_auto_executor_uses_ray_unless_the_plan_is_small(monkeypatch):
    monkeypatch.setattr(ray_executor, "open_ray_executor", mock.Mock(side_effect=NarxsweepError("Ray was chosen")))
    assert len(narxsweep.run_sweep("basic").runs) == 1
    with pytest.raises(NarxsweepError, match="Ray was chosen"):
        narxsweep.run_sweep("abc_vs_bpso")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_private_ray_uses_only_loopback_without_logging():
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        "calls.txt",
        "-e",
        "trace=connect,bind,sendto",
        "-e",
        "signal=none",
    ]
    completed = subprocess.run(
        [*trace, *command("run", "basic", "executor=ray")],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert completed.returncode == 0 and "on Ray" in completed.stdout
    assert [line for line in completed.stderr.splitlines() if "1/1" not in line and "Compiling" not in line] == []
    addresses = set(re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', Path("calls.txt").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_worker_crash_fails_only_the_crashing_run(in_tmp):
    sweep = write_user_sweep(in_tmp / "lab")
    (in_tmp / "lab" / "raise").touch()
    with pytest.warns(narxsweep.NarxsweepWarning, match="failed"):
        failing_seeds = set(pd.read_parquet(run_locally(sweep) / "runs").query("status == 'failed'")["seed"])
    (in_tmp / "lab" / "raise").rename(in_tmp / "lab" / "die")
    completed = run_command("run", sweep, "executor=ray", "results_dir=out", f"seed=range({min(failing_seeds) + 1})")
    assert completed.returncode == 1 and "worker died 3 times" in completed.stderr
    assert load_results("out").runs["status"].tolist() == ["ok"] * min(failing_seeds) + ["failed"]
    (in_tmp / "lab" / "die").rename(in_tmp / "lab" / "die once")
    assert run_command("run", sweep, "executor=ray", "results_dir=out").returncode == 0
    assert not (in_tmp / "lab" / "die once").exists()
    assert_same_rows(Path("out"), run_locally(sweep))


def test_unreachable_address_is_rejected():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(NarxsweepError, match="No Ray cluster answers"):
            narxsweep.run_sweep("basic", [f"executor.address=127.0.0.1:{unused.getsockname()[1]}"])


def test_dashboard_address_is_rejected_with_a_hint(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    with pytest.raises(NarxsweepError, match=r"dashboard.*executor.address=127.0.0.1:6379.*ray job submit"):
        narxsweep.run_sweep("basic")
    assert not Path("results").exists()


def test_ray_without_a_required_private_name_is_rejected(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(NarxsweepError, match=r"lacks .*start_api_server.*executor=local"):
        narxsweep.run_sweep("basic", ["executor=ray"])


def test_unsupported_ray_version_is_rejected(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr("ray.__version__", "3.0.0")
    with pytest.raises(NarxsweepError, match=r"Ray 3\.0\.0 is installed"):
        narxsweep.run_sweep("basic", ["executor=ray"])


@pytest.mark.parametrize(
    ("phase", "send_signal"), [("starting", os.kill), ("running", os.kill), ("running", os.killpg)]
)
def test_sigterm_stops_a_private_ray(in_tmp, phase, send_signal):
    sweep = write_user_sweep(in_tmp / "lab")
    sweep.write_text("algorithm: sweep_plugins.Endless\nseed: range(6)\nexecutor: ray\nexecutor.workers: 1")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as temporary,
        psutil.Popen(
            command("run", sweep), stderr=-1, text=True, env=os.environ | {"TMPDIR": temporary}, start_new_session=True
        ) as driver,
    ):
        wait_until(Path("endless").exists if phase == "running" else driver.children)
        descendants = driver.children(recursive=True)
        send_signal(driver.pid, signal.SIGTERM)
        error_lines = [
            line for line in driver.communicate()[1].splitlines() if "/6" not in line and "Compiling" not in line
        ]
        assert driver.returncode == 130 and len(error_lines) == 1 and error_lines[0].startswith("Stopped.")
        assert not any(Path(temporary).iterdir())
        survivors = psutil.wait_procs(descendants, timeout=1)[1]
        assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


def test_endless_run_on_ray_is_reported_and_stopped(in_tmp):
    Path("stuck_search.py").write_text(
        "import time\nfrom narxsweep.sweep.execution import run_timer\n"
        "class Stuck:\n def search(self, evaluator, rng):\n  run_timer.SLOW_SECONDS = 0.1\n  import helper\n"
        "  evaluator([True] * evaluator.n_candidates)\n  helper.CALLS.append(1)\n"
        "  time.sleep(999 * helper.CALLS[1:].count(1))"
    )
    Path("helper.py").write_text("CALLS = []")
    grid = ["algorithm=stuck_search.Stuck", "seed=0,1", "executor=ray", "executor.workers=1", "executor.time_limit=2.5"]
    completed = run_command("run", "basic", *grid)
    runs = load_results("results/basic").runs
    assert runs["status"].tolist() == ["ok", "failed"] and "time limit of 2.5 s" in runs["error"][1]
    assert completed.returncode == 1 and f"Run {runs['run_id'][1]} (Stuck, seed 1" in completed.stderr


def test_ray_out_of_memory_kill_is_reported():
    low_memory_environment = os.environ | {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "50"}
    completed = run_command(
        "run", "basic", "executor=ray", "executor.workers=2", "seed=range(50)", env=low_memory_environment
    )
    assert completed.returncode == 2 and "Continuing with 1 batch at once" in completed.stderr
    assert "out of memory, even with one run at a time" in completed.stderr and "died" not in completed.stderr


def test_worker_version_mismatch_names_the_library():
    with pytest.raises(NarxsweepError, match=r"A worker has numba .* this machine has 0\.1\.0"):
        remote.run_remotely(remote.get_numerical_versions() | {"numba": "0.1.0"}, remote.Session("", None), b"", [])


@pytest.fixture
def cluster(in_tmp, monkeypatch):
    """A head with no CPUs, whose Python has the libraries but not narxsweep."""
    for name, value in (
        LOOPBACK_ONLY | NO_REPORTING | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("bare", symlinks=True)
    (next(Path("bare").glob("lib/python*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python, script = in_tmp / "bare" / "bin" / "python", shutil.copy(TESTS / "support" / "loopback_cluster.py", "bare")
    assert subprocess.run([python, "-c", "import narxsweep.errors"], capture_output=True).returncode
    (empty := in_tmp / "empty").mkdir()
    kernels = get_marker_path("").parents[1]  # the nodes share this process's, and so need not compile
    node_environment = os.environ | {"NUMBA_CACHE_DIR": str(kernels), "HOME": str(empty), "TMPDIR": str(empty)}
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as directory,
        subprocess.Popen([python, script, directory], stdin=-1, stdout=-1, text=True, env=node_environment) as process,
    ):

        def send_command(instruction=None):
            if instruction:
                print(instruction, file=process.stdin, flush=True)
            return next(line for line in process.stdout if line.startswith("ready")).split()[-1]

        yield send_command(), send_command


def test_cluster_without_narxsweep_survives_node_changes(cluster, in_tmp):
    address, send_command = cluster
    sweep = write_user_sweep(in_tmp / "lab", **{"algorithm.pause": 0.1, "seed": "range(60)", "dataset.length": 10_000})
    wrong = run_command("run", sweep, f"executor.address={address}", env=os.environ | {"RAY_AUTH_TOKEN": "wrong"})
    assert wrong.returncode == 2 and "token" in wrong.stderr

    line, log = command("run", sweep, "results_dir=out"), in_tmp / "log.txt"
    with (
        log.open("w") as output,
        subprocess.Popen(line, stderr=output, env=os.environ | {"RAY_ADDRESS": address}) as driver,
    ):
        try:
            wait_until(lambda: "No worker is available" in log.read_text())
            send_command("add")
            wait_until(lambda: list(Path("out/runs").glob("part-*")))
            send_command("kill")
            assert len(load_results("out").runs) < 60
            send_command("add")
            assert driver.wait(150) == 0, log.read_text()
        finally:
            driver.kill()
    assert_same_rows(Path("out"), run_locally(sweep))

    # A program that has joined the cluster itself, with a search that imports a module only as it runs.
    (in_tmp / "lab" / "helper.py").write_text("SIZE = 3")
    (in_tmp / "lab" / "late.py").write_text(
        "class Late:\n def search(self, evaluator, rng):\n  from helper import SIZE\n"
        "  evaluator([column < SIZE for column in range(evaluator.n_candidates)])"
    )
    (in_tmp / "lab" / "late.yaml").write_text("algorithm: late.Late\nexecutor: ray")
    program = f"import ray, narxsweep\nray.init({address!r})\nnarxsweep.run_sweep('lab/late.yaml')\nray.nodes()"
    completed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert completed.returncode == 0, completed.stderr
    assert load_results("results/late").runs["n_terms"].tolist() == [3]


def test_ray_job_with_its_own_modules_and_thread_limit_runs(cluster):
    address, send_command = cluster
    send_command("add")
    environment = {"runtime_env": {"env_vars": {"OMP_NUM_THREADS": "2"}, "py_modules": []}, "metadata": {}}
    in_job = os.environ | {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(environment)}
    completed = run_command("run", "basic", f"executor.address={address}", env=in_job)
    assert completed.returncode == 0, completed.stderr


def test_lost_head_error_explains_how_to_resume(cluster, in_tmp):
    address, send_command = cluster
    send_command("add")
    sweep = write_user_sweep(in_tmp / "lab", **{"algorithm.pause": 0.1, "seed": "range(600)"})
    line = command("run", sweep, "results_dir=out", f"executor.address={address}")
    short_timeout = os.environ | {"RAY_gcs_rpc_server_reconnect_timeout_s": "2"}
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=short_timeout) as driver:
        wait_until(lambda: list(Path("out/runs").glob("part-*")))
        for process in psutil.Process().children(recursive=True):
            if process.name() in ("gcs_server", "raylet"):
                process.kill()
        errors = driver.communicate(timeout=150)[1]
    assert driver.returncode and "its head node" in errors and "repeat the command to resume" in errors


def test_node_starts_no_ray_client_server():
    from ray._private.node import Node

    with disable_auxiliary_processes():
        assert isinstance(Node.start_ray_client_server, mock.Mock)
