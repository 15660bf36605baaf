"""Hosts with addresses of their own: network namespaces on a bridge that has no route out."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil


def can_make_hosts():
    probe_command = [
        "unshare",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "ip",
        "link",
        "add",
        "trial",
        "type",
        "bridge",
    ]
    return (
        all(map(shutil.which, ["unshare", "nsenter", "ip"])) and not subprocess.run(probe_command, stderr=-3).returncode
    )


class Host:
    """A host with its own name, network and process namespaces. `shut_down` ends all of them."""

    def __init__(self, name, address=None):
        self.name, self.address = name, address
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        init_script = f"hostname {name} && ip link set lo up && echo up && read -r line"
        self._process = psutil.Popen(["unshare", *namespaces, "sh", "-c", init_script], stdin=-1, stdout=-1)
        assert self._process.stdout.readline() == b"up\n"
        self.pid = self._process.children()[0].pid

    def wrap_command(self, *command):
        return [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "--uts",
            "--pid",
            "--mount",
            f"--wdns={Path.cwd()}",
            *command,
        ]

    def run_shell(self, script):
        subprocess.run(self.wrap_command("sh", "-ec", script), check=True)

    def shut_down(self):
        self._process.communicate()


@contextmanager
def create_network(*names):
    with ExitStack() as stack:
        switch, hosts = Host("switch"), []
        stack.callback(switch.shut_down)
        switch.run_shell("ip link add bridge0 type bridge; ip link set bridge0 up")
        for number, name in enumerate(names, 1):
            hosts.append(host := Host(name, f"10.77.0.{number}"))
            stack.callback(host.shut_down)
            veth_command = f"ip link add port{number} type veth peer name eth0 netns {host.pid}"
            subprocess.run(["nsenter", f"--target={switch.pid}", "--net", *veth_command.split()], check=True)
            switch.run_shell(f"ip link set port{number} master bridge0 up")
            host.run_shell(f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
        yield hosts
