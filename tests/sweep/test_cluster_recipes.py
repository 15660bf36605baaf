"""The manual's cluster recipes, on hosts made of network namespaces. These tests require root."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import yaml
from hosts import can_make_hosts, create_network
from oracles import assert_same_rows, command, run_command
from paths import ROOT
from test_ray import run_locally, wait_until

from narxsweep.sweep.status import read_sweep_status

pytestmark = pytest.mark.slow

RECIPES = ROOT / "clusters"
needs_hosts = pytest.mark.skipif(not can_make_hosts(), reason="needs the right to make network namespaces")
slow = pytest.mark.skipif(not os.environ.get("NARXSWEEP_CLUSTER_TESTS"), reason="needs NARXSWEEP_CLUSTER_TESTS=1")

# A search that records its host name, and that sleeps while a file named `slow` exists.
SEARCH = """
import os, socket, time
class Signed:
    def search(self, evaluator, rng):
        open(f"{DIRECTORY}/ran on {socket.gethostname()}", "w").close()
        deadline = time.monotonic() + 20
        while sum(name.startswith("ran on") for name in os.listdir(DIRECTORY)) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(os.path.exists(f"{DIRECTORY}/slow"))
        evaluator(rng.random((5, evaluator.n_candidates)) < 0.5)
"""
SWEEP = ["basic", "algorithm=signed.Signed,abc", "seed=range(300)"]


@pytest.fixture(autouse=True)
def working_directory(in_tmp, monkeypatch):
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("signed.py").write_text(f"import os\nDIRECTORY = os.environ['TEST_DIRECTORY']{SEARCH}")
    monkeypatch.setenv("TEST_DIRECTORY", str(in_tmp))


def list_used_hosts():
    return sorted(path.name.split()[-1] for path in Path().glob("ran on *"))


def run_manual_cluster(hosts, directory, tracer=lambda name: [], **node_environment):
    """Start a node on each host, run the sweep from the first, and stop the nodes."""
    head = f"{hosts[0].address}:6379"
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        shared = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(), "TMPDIR": temporary}
        node_commands = [
            host.wrap_command(*tracer(host.name), *command("node", head, f"--cpus={int(host != hosts[0])}"))
            for host in hosts
        ]
        with Path("nodes.txt").open("w") as log:
            nodes = [
                subprocess.Popen(node_command, env=shared | node_environment, stdout=log, stderr=log)
                for node_command in node_commands
            ]
        wait_until(lambda: "Ray runtime started" in Path("nodes.txt").read_text() or nodes[0].poll())
        run = command("run", *SWEEP, f"executor.address={head}", f"results_dir={directory}")
        process = subprocess.run(
            hosts[0].wrap_command(*tracer("driver"), *run), env=shared, stderr=-1, text=True, timeout=300
        )
        assert process.returncode == 0, process.stderr + Path("nodes.txt").read_text()
        for node in nodes[::-1]:
            stop_node(node)
        assert not any(Path(temporary).iterdir())


def stop_node(node):
    descendants = psutil.Process(node.pid).children(recursive=True)
    next(process for process in descendants if process.cmdline()[0] == sys.executable).terminate()
    node.wait(60)


@needs_hosts
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_manual_cluster_matches_local_rows_without_outside_connections():
    def build_trace_command(name):
        return ["strace", "-f", "--seccomp-bpf", "-qq", "-o", f"{name}.calls", "-e", "trace=connect,sendto"]

    with create_network("head", "one", "two") as hosts:
        run_manual_cluster(hosts, "out", build_trace_command)
    assert list_used_hosts() == ["one", "two"]
    assert_same_rows(Path("out"), run_locally(*SWEEP))
    calls = "".join(path.read_text() for path in Path().glob("*.calls"))
    contacted = set(re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"(?:::ffff:)?([^"]+)"', calls))
    assert contacted - {"127.0.0.1", "::1"} == {host.address for host in hosts}


@slow
@needs_hosts
def test_second_cluster_reuses_compiled_kernels(in_tmp):
    def get_kernel_times():
        return {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*.nbc")}

    with create_network("head", "one", "two") as hosts:
        run_manual_cluster(hosts, "first", NUMBA_CACHE_DIR=str(in_tmp / "cache"))
        compiled = get_kernel_times()
        run_manual_cluster(hosts, "second", NUMBA_CACHE_DIR=str(in_tmp / "cache"))
    assert compiled and get_kernel_times() == compiled


LOOPBACK = {"localhost": "127.0.0.1"}
SLURM_CONF = """
ClusterName=test
SlurmctldHost=login({login})
AuthInfo=socket={directory}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd-%n.pid
NodeName=one NodeAddr={one} CPUs=1
NodeName=two NodeAddr={two} CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@slow
@needs_hosts
@pytest.mark.skipif(not all(map(shutil.which, ["slurmctld", "slurmd", "munged"])), reason="needs Slurm and MUNGE")
def test_slurm_job_resumes_after_its_time_limit(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, create_network("login", "one", "two") as (login, *nodes):
        addresses = {host.name: host.address for host in (login, *nodes)}
        Path(directory, "slurm.conf").write_text(SLURM_CONF.format(directory=directory, **addresses))
        Path(directory, "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in (addresses | LOOPBACK).items()))
        Path(directory, "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        monkeypatch.setenv("SLURM_CONF", f"{directory}/slurm.conf")
        monkeypatch.setenv("TMPDIR", directory)
        for host in (login, *nodes):  # each has its own mounts, in which names resolve without a name server
            host.run_shell(f"for file in hosts nsswitch.conf; do mount --bind {directory}/$file /etc/$file; done")
        files = " ".join(f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        login.run_shell(
            f"mungekey --keyfile={directory}/munge.key; munged --force --socket={directory}/munge.socket {files}"
        )
        login.run_shell("slurmctld")
        for node in nodes:
            node.run_shell("slurmd")

        def submit(minutes):
            size = ["--nodes=2", "--cpus-per-task=1", f"--time={minutes}", "--output=job.txt"]
            process = subprocess.run(
                login.wrap_command("sbatch", "--wait", *size, RECIPES / "slurm.sh", *SWEEP), timeout=400
            )
            return process.returncode, Path("job.txt").read_text()

        Path("slow").touch()
        code, output = submit(2)
        stopped = read_sweep_status(Path("results/basic"))
        assert code and "Stopped." in output and stopped.done and stopped.left and not stopped.failed, output
        Path("slow").unlink()
        code, output = submit(5)
        assert code == 0 and f"{stopped.done:,} are already stored" in output, output
    assert list_used_hosts() == ["one", "two"]
    assert_same_rows(Path("results/basic"), run_locally(*SWEEP))


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [("127.0.0.1:6379", "", "RAY_AUTH_TOKEN"), ("127.0.0.1:6379", "a", "loopback"), ("127.0.0.1", "a", "HOST:PORT")],
)
def test_node_rejects_missing_token_or_invalid_address(address, token, message):
    process = run_command("node", address, env=os.environ | {"RAY_AUTH_TOKEN": token})
    assert process.returncode == 2 and message in process.stderr


def test_slurm_script_requests_memory():
    assert "#SBATCH --mem-per-cpu=" in (RECIPES / "slurm.sh").read_text()


def test_kuberay_replica_bounds_have_an_autoscaler():
    cluster = yaml.safe_load((RECIPES / "kuberay.yaml").read_text())
    assert cluster["spec"]["enableInTreeAutoscaling"] is True
