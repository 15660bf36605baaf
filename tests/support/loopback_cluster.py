"""A Ray cluster on loopback, driven by lines on standard input: `add` a node, or `kill` the oldest.

The test runs this with a Python that cannot import narxsweep, and with the settings that keep Ray on loopback.
"""

import os
import sys
from pathlib import Path


def run_cluster():
    # Whatever `temp_dir` is, Cluster writes its address into Ray's default directory, and does not create that.
    os.environ["RAY_TMPDIR"] = sys.argv[1]
    Path(sys.argv[1], "ray").mkdir()
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    Node.start_api_server = lambda *_, **__: None  # it would probe cloud metadata addresses
    node_options = {
        "num_gpus": 0,
        "resources": {"TPU": 0},
        "object_store_memory": 100_000_000,
        "include_dashboard": False,
    }

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "temp_dir": sys.argv[1], **node_options})
    nodes = []
    print("ready", cluster.address, flush=True)
    try:
        for line in sys.stdin:
            if line.strip() == "add":
                nodes.append(cluster.add_node(num_cpus=1, **node_options))
            else:
                cluster.remove_node(nodes.pop(0), allow_graceful=False)
            print("ready", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    run_cluster()
