"""Making this machine a node of a Ray cluster that contacts no host outside it."""

import json
import os
import socket
import time
from ipaddress import ip_address
from typing import Any
from unittest import mock

from narxsweep.errors import NarxsweepError
from narxsweep.sweep.execution.ray_session import (
    CONNECT_TIMEOUT,
    LOOPBACK_ONLY,
    NO_ACCELERATORS,
    NO_REPORTING,
    count_usable_cpus,
    create_session_directory,
    disable_auxiliary_processes,
    parse_address,
    require_supported,
)

HEAD_TIMEOUT = 300  # seconds


def run_node(address: str, cpus: int | None) -> None:
    """Serve until a signal comes or the head goes. The machine that has the address is the head."""
    if not (os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")):
        raise NarxsweepError("Set RAY_AUTH_TOKEN to the same secret on every node, or anyone could run code on them.")
    own, head, port = _resolve_addresses(address)
    # Ray's agents and workers are told their address. LOOPBACK_ONLY keeps them from looking for it at a public host.
    os.environ.update(NO_REPORTING | LOOPBACK_ONLY, RAY_AUTH_MODE="token")
    os.environ.pop("RAY_ADDRESS", None)
    import ray

    require_supported(ray.__version__)
    from ray._common.network_utils import build_address
    from ray.scripts.scripts import start

    options: dict[str, Any] = {
        "node-ip-address": own,
        "num-cpus": count_usable_cpus() if cpus is None else cpus,
        "num-gpus": NO_ACCELERATORS["num_gpus"],
        "resources": json.dumps(NO_ACCELERATORS["resources"]),
        "dashboard-agent-listen-port": 0,  # any that is free, since another cluster may share the machine
    }
    if own == head:
        if _is_listening(head, port):
            raise NarxsweepError(f"Something already listens at {address}. Choose another port.")
        role = ["--head", f"--port={port}", "--include-dashboard=false"]
    else:
        _wait_for_head(head, port)
        role = [f"--address={build_address(head, port)}"]
    with (
        create_session_directory() as directory,
        disable_auxiliary_processes(),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True),
        mock.patch("ray._private.services.node_ip_address_from_perspective", return_value=own),
    ):
        os.environ["RAY_TMPDIR"] = directory  # Ray's own default is shared by all the machine's users
        arguments = [
            *role,
            "--block",
            f"--temp-dir={directory}",
            *(f"--{key}={value}" for key, value in options.items()),
        ]
        start.main(arguments, standalone_mode=False)


def _resolve_addresses(address: str) -> tuple[str, str, int]:
    """This machine's address as the head sees it, the head's, and its port."""
    host, port = parse_address(address)
    try:
        family, *_, head = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(head)  # chooses a route, and sends nothing
            own = probe.getsockname()[0]
    except OSError as error:
        raise NarxsweepError(f"Cannot reach {host}: {error.strerror}.") from None
    if ip_address(own).is_loopback:
        raise NarxsweepError(f"Here {host} is a loopback address, which no other node can reach. Give the head's IP.")
    return own, str(head[0]), port


def _wait_for_head(host: str, port: int) -> None:
    deadline = time.monotonic() + HEAD_TIMEOUT
    while not _is_listening(host, port):
        if time.monotonic() > deadline:
            raise NarxsweepError(f"No head has answered at {host}:{port} in {HEAD_TIMEOUT} s.")
        time.sleep(0.5)


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT).close()
    except OSError:
        return False
    return True
