"""Starting a private Ray that stays on loopback, or joining a cluster."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import urlsplit

import psutil

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.config.targets import describe_error
from narxsweep.sweep.execution.cluster_watch import report_lost_cluster
from narxsweep.sweep.interrupts import is_main_thread

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
NO_REPORTING = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or, under `uv run`, Ray uploads the whole working directory
}
# A process that is not told its address then takes loopback. Ray would otherwise open a socket to a public host.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NO_ACCELERATORS: dict[str, Any] = {"num_gpus": 0, "resources": {"TPU": 0}}  # detecting them asks a metadata server
MAX_TEMPORARY_PATH_LENGTH = 24  # bytes; Ray's socket paths start with it and must stay short
# Set inside a Ray job. The workers of a private Ray inherit this process's environment, so they need no other.
RUNTIME_ENVIRONMENT_VARIABLES = ("RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_RUNTIME_ENV_HOOK")
CONNECT_TIMEOUT = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
PACKAGE = Path(__file__).parents[2]

# Keeping Ray on loopback, without logging, requires these private names. If any is missing, Ray is not started.
SUPPORTED_RAY = "2.61"
PRIVATE_NAMES = (
    "ray._private.authentication.authentication_token_setup:AuthenticationTokenLoader.instance",
    "ray._private.node:Node.kill_all_processes",
    "ray._private.node:Node.start_api_server",
    "ray._private.node:Node.start_log_monitor",
    "ray._private.node:Node.start_monitor",
    "ray._private.node:Node.start_ray_client_server",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    "ray._private.runtime_env.py_modules:upload_py_modules_if_needed",
    "ray._private.services:node_ip_address_from_perspective",
    "ray._private.utils:get_num_cpus",
    "ray._private.utils:set_sigterm_handler",
    "ray._private.worker:_global_node",
    *(f"ray.experimental.internal_kv:_internal_kv_{verb}" for verb in ("put", "get", "list", "del")),
)


class Connection(NamedTuple):
    """Which Ray a sweep runs on, and the runtime environment that its tasks must bring, if any."""

    description: str
    is_private: bool = False
    outlives_sweep: bool = False
    task_environment: Any = None


@contextmanager
def open_ray_session(address: str | None, workers: int | None) -> Iterator[Connection]:
    """Connect for the duration of the block. A Ray that the caller started is reused, and left running."""
    is_local = address in (None, "local")
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, NO_REPORTING | LOOPBACK_ONLY))
        import ray

        require_supported(ray.__version__)
        from ray._private import ray_constants
        from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader

        if ray.is_initialized():
            yield Connection("on the Ray that is already running", False, True, _build_task_environment())
            return
        os.environ.pop("RAY_ADDRESS", None)  # Ray would let it override executor.address
        # Ray reads these two when it is imported, which may have been earlier.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        AuthenticationTokenLoader.instance().reset_cache()
        with warnings.catch_warnings(action="ignore"), _preserve_sigterm_handler():
            if is_local:
                _start_private(stack, workers)
            else:
                _join_cluster(stack, str(address))
        if is_local:
            yield Connection("on Ray", is_private=True)
        else:
            environment = _build_task_environment() if _is_in_ray_job() else None
            with report_lost_cluster(str(address)):
                yield Connection(f"on the Ray cluster at {address}", task_environment=environment)


def _is_in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def require_supported(version: str) -> None:
    hint = f"Install ray=={SUPPORTED_RAY}.*, or use executor=local."
    if not version.startswith(f"{SUPPORTED_RAY}."):
        raise NarxsweepError(f"narxsweep supports Ray {SUPPORTED_RAY}, but Ray {version} is installed. {hint}")
    for name in PRIVATE_NAMES:
        try:
            resolve_name(name)
        except ImportError, AttributeError:
            raise NarxsweepError(f"This build of Ray {version} lacks {name}, which narxsweep needs. {hint}") from None


@contextmanager
def _preserve_sigterm_handler() -> Iterator[None]:
    """Ray would replace the handler of SIGTERM, in Python and again in native code, which dumps its stack."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with mock.patch("ray._private.utils.set_sigterm_handler"):
            yield
    finally:
        if is_main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)


def _build_task_environment() -> dict[str, Any] | None:
    """Return the runtime environment that ships narxsweep, or None if this process started the head node."""
    import ray
    from ray._private.runtime_env.py_modules import upload_py_modules_if_needed

    if (node := ray._private.worker._global_node) and node.head:
        return None
    environment = {"py_modules": [str(PACKAGE)], "env_vars": ONE_THREAD}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            environment = upload_py_modules_if_needed(environment, include_gitignore=False, scratch_dir=scratch)
    except Exception as error:
        raise NarxsweepError(
            f"Cannot send narxsweep to the Ray that is already running ({describe_error(error)}). "
            "Call ray.shutdown() first, and give its address as executor.address."
        ) from None
    inherited = ray.get_runtime_context().runtime_env.get("py_modules", [])  # a task's own list would replace these
    return environment | {"py_modules": [*inherited, *environment["py_modules"]]}


def _start_private(stack: ExitStack, workers: int | None) -> None:
    import ray

    os.environ.update(ONE_THREAD, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.setdefault("RAY_worker_niceness", "0")  # at Ray's default of 15, other processes starve the workers
    for name in RUNTIME_ENVIRONMENT_VARIABLES:
        os.environ.pop(name, None)
    directory = stack.enter_context(create_session_directory())
    stack.callback(_stop_private, directory)
    with disable_auxiliary_processes(), _restore_process_group():
        ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=min(workers, 8 * count_usable_cpus()) if workers else count_usable_cpus(),
            _temp_dir=directory,
            **NO_ACCELERATORS,
            **_QUIET,
        )


@contextmanager
def _restore_process_group() -> Iterator[None]:
    """On macOS, Ray moves the driver to a new process group, which the terminal's Ctrl-C does not reach."""
    group = os.getpgrp() if hasattr(os, "getpgrp") else None
    try:
        yield
    finally:
        if group is not None and os.getpgrp() != group:
            with suppress(OSError):
                os.setpgid(0, group)


def create_session_directory() -> tempfile.TemporaryDirectory[str]:
    # On Windows Ray uses TCP instead of Unix sockets, so the length has no limit, and there is no /tmp.
    is_too_long = len(os.fsencode(tempfile.gettempdir())) > MAX_TEMPORARY_PATH_LENGTH and sys.platform != "win32"
    parent = "/tmp" if is_too_long and os.access("/tmp", os.W_OK) else None
    return tempfile.TemporaryDirectory(prefix="nx", dir=parent, ignore_cleanup_errors=True)


def disable_auxiliary_processes() -> AbstractContextManager[Any]:
    """Ray's API server probes cloud metadata addresses even with no dashboard. Ray Client is an unused open port."""
    disabled_methods = dict.fromkeys(
        ["start_api_server", "start_monitor", "start_log_monitor", "start_ray_client_server"], mock.DEFAULT
    )
    return mock.patch.multiple("ray._private.node.Node", **disabled_methods)


def _stop_private(directory: str) -> None:
    """Kill the private Ray. It has no state to save, and a graceful shutdown takes a second."""
    import ray
    from ray._private.node import Node

    kill_all = Node.kill_all_processes

    def kill_immediately(node: Any, **_: Any) -> None:
        _kill_session_processes(directory)
        kill_all(node, check_alive=False, wait=True)

    with mock.patch.object(Node, "kill_all_processes", kill_immediately):
        ray.shutdown()
    _kill_session_processes(directory)  # Ray does not track the processes of an interrupted start


def _kill_session_processes(directory: str) -> None:
    """Kill the children of this process that were started with Ray's directory, and their workers and agents."""
    session_processes: list[psutil.Process] = []
    for child in (children := psutil.Process().children()):
        with suppress(psutil.Error):
            if any(directory in argument for argument in child.cmdline()):
                child.suspend()  # so that it spawns no more processes
                session_processes += [child, *child.children(recursive=True)]
    for process in session_processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs([process for process in session_processes if process in children], timeout=1)


def _join_cluster(stack: ExitStack, address: str) -> None:
    import ray

    if address.startswith(("http://", "https://")):
        host = urlsplit(address).hostname
        raise NarxsweepError(
            f"{address} is the address of a Ray dashboard, which accepts only jobs. On a node of the cluster, use "
            f"executor.address={host}:6379, with its head's port; from elsewhere, ray job submit -- narxsweep run ..."
        )
    try:
        if address != "auto":  # Ray itself would retry for minutes
            socket.create_connection(parse_address(address.removeprefix("ray://")), CONNECT_TIMEOUT).close()
    except OSError as error:
        raise NarxsweepError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
    stack.callback(ray.shutdown)
    try:
        # A Ray Job's runtime environment may not overlap the driver's, so within a job the tasks bring their own.
        environment = None if _is_in_ray_job() else {"py_modules": [str(PACKAGE)], "env_vars": ONE_THREAD}
        ray.init(address, runtime_env=environment, **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise NarxsweepError(
            f"The cluster at {address} requires a token: set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH."
        ) from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise NarxsweepError(f"Cannot join the Ray cluster at {address}. {describe_error(error)}") from None


def parse_address(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.hostname.encode("idna"):
            return parts.hostname, parts.port
    raise NarxsweepError(f"The address must have the form HOST:PORT; got {address}.")


def count_usable_cpus() -> int:
    """Return the minimum of this process's CPU affinity count and its container's CPU limit."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True))))
