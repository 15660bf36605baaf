"""Reporting a lost cluster. Ray ends the driver from native code when its node or the head is gone."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Prints its argument if its standard input closes without a byte, which happens only if the driver is ended abruptly.
_WATCHER = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.stdin.buffer.read(1) or print(sys.argv[1], file=sys.stderr)
"""


def describe_lost_cluster(address: str) -> str:
    return (
        f"The connection to the Ray cluster at {address} was lost: its head node, this machine's node or this process "
        "has ended. The finished runs are stored. Start the cluster again and repeat the command to resume."
    )


@contextmanager
def report_lost_cluster(address: str) -> Iterator[None]:
    """If this process is ended within the block, a child process prints the cause and how to resume."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHER, f"Error: {describe_lost_cluster(address)}"]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        watcher.communicate(b".")
