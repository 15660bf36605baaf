"""Running one measurement in a process of its own, in our environment or in the peers'."""

import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("NARXSWEEP_PEERS", HERE.parent / ".venv-peers"))
HEADLINES = {}  # each job's row of the page's first table


@cache
def get_scratch_directory():
    get_scratch_directory.directory = tempfile.TemporaryDirectory(prefix="nxb")
    return Path(get_scratch_directory.directory.name)


@cache
def peers_python():
    if not PEERS.exists():
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, PEERS], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", PEERS, "-r", HERE / "peers.txt"]
    subprocess.run(install, check=True)
    return PEERS / "bin" / "python"


def ours(function, **arguments):
    return _call(sys.executable, "ours", function, arguments)


def peer(function, **arguments):
    return _call(peers_python(), "peers", function, arguments)


def command(*arguments, repeats=1, **environment):
    """The least wall time of a `narxsweep` command, and the peak memory of its largest process."""
    runs = [
        _call(sys.executable, "harness", "_timed_command", {"arguments": arguments}, environment)
        for _ in range(repeats)
    ]
    return min(runs, key=lambda run: run["seconds"])


def save_arrays(name, **arrays):
    np.savez(path := get_scratch_directory() / f"{name}.npz", **arrays)
    return str(path)


def load_signals(data):
    """The input and output in a file that `save_arrays` wrote."""
    return np.load(data)["u"], np.load(data)["y"]


def time_calls(work, warm=True, seconds=1.0):
    """The least time of as many calls as fit in `seconds`, and the last result."""
    if warm:
        work()
    times = []
    while not times or sum(times) < seconds:
        start_time = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def duration(seconds):
    unit, size = next(
        (unit, size) for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)] if seconds >= size
    )
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"


def ratio(peer_seconds, our_seconds):
    return (
        f"{peer_seconds / our_seconds:,.0f}×"
        if peer_seconds >= 10 * our_seconds
        else f"{peer_seconds / our_seconds:.2g}×"
    )


def table(headings, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [headings, ["---"] * len(headings), *rows])


def headline(job, our_text, peer_text="", times=""):
    HEADLINES[job] = f"| {job} | {our_text} | {peer_text} | {times} |"


def _timed_command(arguments):
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "narxsweep", *arguments], check=True, stdout=subprocess.DEVNULL)
    return {"seconds": time.perf_counter() - start_time}


def _call(python, module, function, arguments, environment=None):
    options = {
        "input": json.dumps(arguments, default=str),
        "env": os.environ | (environment or {}),
        "cwd": get_scratch_directory(),
    }
    process = subprocess.run([python, __file__, module, function], capture_output=True, text=True, **options)
    if process.returncode == -signal.SIGALRM:  # it set itself a time limit
        return None
    if process.returncode:
        raise RuntimeError(f"{module}.{function} failed:\n{process.stderr[-3000:]}")
    return json.loads(process.stdout.rpartition("RESULT")[2].splitlines()[0])


if __name__ == "__main__":
    found = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])(**json.load(sys.stdin))
    # Linux hands a parent's peak down through getrusage, so this process's own comes from /proc.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    peak = max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    print("RESULT", json.dumps(found | {"memory": f"{peak / 1024:,.0f} MB"}, default=float), flush=True)
