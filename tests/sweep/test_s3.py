import re
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hosts import Host, can_make_hosts
from s3_server import SECRET, S3Server, kill_command

import narxsweep
from narxsweep.sweep.storage import locking
from narxsweep.sweep.storage.location import parse_directory
from narxsweep.sweep.storage.s3 import S3Path

SLOW_SEARCH = """
import os, time

class Search:
    def search(self, evaluator, rng):
        time.sleep(0.05 * os.path.exists("slow"))
        evaluator(rng.random((20, evaluator.n_candidates)) < 0.5)
"""
# The command, with timeouts that keep the test short.
COMMAND = """
from narxsweep.cli.app import main
from narxsweep.sweep.storage import locking, s3
locking.LEASE_DURATION, locking.RENEWAL_INTERVAL, s3.MAX_REQUEST_ATTEMPTS = 6, 0.5, 2
main()
"""
URL = "s3://bucket/a study"
SWEEP = ["run", "basic", "algorithm=mine.Search", "seed=range(1500)", "executor=local"]


@pytest.fixture
def server(in_tmp):
    if not (shutil.which("weed") and can_make_hosts()):
        pytest.skip("needs SeaweedFS, and permission to create a network namespace")
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # a socket's path must be short
        stack.callback((host := Host("storage")).shut_down)
        (server := S3Server(host, directory)).start()
        yield server


def start_command(server, *arguments):
    return server.start_process(sys.executable, "-c", COMMAND, *arguments)


def run_command(server, *arguments):
    process = start_command(server, *arguments)
    output = process.communicate()[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def count_stored_runs(server):
    match = re.search(r"([\d,]+) of 1,500 runs done", run_command(server, "status", URL)[1])
    return int(match[1].replace(",", "")) if match else 0


def wait_for_more_runs(server, writer, previous_count):
    while (count := count_stored_runs(server)) <= previous_count:
        assert writer.poll() is None, writer.communicate()[0]
    return count


@pytest.mark.slow
def test_a_sweep_survives_a_kill_and_a_stopped_server(server, in_tmp):
    (in_tmp / "mine.py").write_text(SLOW_SEARCH)
    (in_tmp / "slow").touch()
    writer = start_command(server, *SWEEP, f"results_dir={URL}")
    count = wait_for_more_runs(server, writer, 0)
    assert "Another sweep is writing" in run_command(server, *SWEEP, f"results_dir={URL}")[1]
    kill_command(writer)
    count_at_kill = count_stored_runs(server)
    assert count_at_kill >= count

    writer = start_command(server, *SWEEP, f"results_dir={URL}")  # waits until the lease expires
    count = wait_for_more_runs(server, writer, count_at_kill)
    server.stop()
    output = writer.communicate(timeout=60)[0]
    assert writer.returncode == 2 and f"{URL}" in output.splitlines()[-1] and "Traceback" not in output
    server.start()
    assert count <= count_stored_runs(server) < 1500

    (in_tmp / "slow").unlink()
    exit_code, output = run_command(server, *SWEEP, f"results_dir={URL}")
    assert exit_code == 0 and "already stored" in output
    assert run_command(server, "report", URL) == (0, f"Wrote {URL}/report.html\n")
    assert run_command(server, "merge", "s3://bucket/merged", URL)[0] == 0
    assert run_command(server, "merge", "copy", "s3://bucket/merged")[0] == 0
    expected = narxsweep.run_sweep("basic", SWEEP[2:]).runs.drop(columns="seconds")
    pd.testing.assert_frame_equal(narxsweep.load_results("copy").runs.drop(columns="seconds"), expected)
    assert not any(SECRET.encode() in path.read_bytes() for path in Path("copy").rglob("*") if path.is_file())
    load = f"import sys; from narxsweep.dashboard.source import Source; from {parse_directory.__module__} import *; "
    load += "print(len(Source(parse_directory(sys.argv[1])).get_snapshot().runs))"
    assert server.start_process(sys.executable, "-c", load, URL).communicate()[0] == "1500\n"


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/a", "s3://bucket/a?secret_key=hunter2", "s3://", "s3://b/../c"]
)
def test_a_url_with_credentials_is_refused_without_quoting_it(url):
    with pytest.raises(narxsweep.NarxsweepError, match="s3://BUCKET/PREFIX") as error:
        parse_directory(url)
    assert "hunter2" not in str(error.value)


def test_a_url_survives_conversion_to_a_path():
    assert str(parse_directory(Path("s3://bucket/a/"))) == str(parse_directory("S3://bucket/a")) == "s3://bucket/a"


def test_a_lapsed_lease_is_taken_again_only_if_no_other_writer_came(monkeypatch):
    objects, clock, directory = {}, [1000.0], parse_directory("s3://bucket/a")
    monkeypatch.setattr(locking, "time", SimpleNamespace(time=lambda: clock[0]))
    monkeypatch.setattr(locking, "RENEWAL_INTERVAL", 3600)
    monkeypatch.setattr(S3Path, "write_bytes", lambda path, _: objects.update({path: clock[0]}))
    monkeypatch.setattr(S3Path, "unlink", lambda path, missing_ok=False: objects.pop(path, None))
    monkeypatch.setattr(
        S3Path, "list_modification_times", lambda path: {p: t for p, t in objects.items() if p.key.parent == path.key}
    )
    with locking.lock_directory(directory) as first:
        clock[0] += 2 * locking.LEASE_DURATION
        first.write_file(directory / "kept", b"")
        clock[0] += 2 * locking.LEASE_DURATION
        with locking.lock_directory(directory), pytest.raises(narxsweep.NarxsweepError, match="has taken it"):
            first.write_file(directory / "during", b"")
        with pytest.raises(narxsweep.NarxsweepError, match="has taken it"):
            first.write_file(directory / "after", b"")
    assert list(objects) == [directory / "kept"]
