"""Benchmarks of the objectives, the rival searches and the proofs up to a size. Each returns a Markdown table."""

import numpy as np
from harness import command, duration, get_scratch_directory, ours, peer, ratio, save_arrays, table

import narxsweep

ORDERS = {"ny": 4, "nu": 4, "degree": 3}
SYSTEMS = ["s1", "s2", "s3", "s4", "s6"]


def system(name, **settings):
    signals = narxsweep.load_dataset(name, **settings).signals
    return save_arrays(name, u=signals.u[:, 0], y=signals.y)


def objectives():
    """Distinct subsets that hold the true terms of a system, so that none diverges early or is remembered."""
    data, rows = system("s3"), []
    true = narxsweep.fit(*(np.load(data)[name] for name in "uy"), algorithm="exchange", **ORDERS).terms
    for criterion, tool in [("free_run", "SysIdentPy"), ("press", "NumPy's QR"), ("press", "NumPy's pinv")]:
        for size in (8, 20, 60):
            our_result = ours(
                "objective", criterion=criterion, data=data, orders=ORDERS, held=list(map(str, true)), size=size
            )
            peer_result = peer("objective", tool=tool, data=data, orders=ORDERS, subsets=our_result["subsets"])
            difference = np.abs(np.array(peer_result["errors"]) / our_result["errors"] - 1).max()
            times = [
                duration(our_result["seconds"]),
                duration(peer_result["seconds"]),
                ratio(peer_result["seconds"], our_result["seconds"]),
            ]
            rows.append([f"`{criterion}`", size, tool, *times, f"{difference:.0e}"])
    return table(["Objective", "Terms", "Peer", "Ours, each", "Peer, each", "Ratio", "Relative difference"], rows)


def floating_search():
    rows = []
    for name in SYSTEMS:
        shared = {"data": system(name, input_pole=0.6), "n_terms": 8, **ORDERS}
        our_result, peer_result = ours("fit", algorithm="floating", **shared), peer("floating", **shared)
        times = [
            duration(our_result["seconds"]),
            duration(peer_result["seconds"]),
            ratio(peer_result["seconds"], our_result["seconds"]),
        ]
        rows.append([f"`{name}`", *times, f"{len(set(our_result['names']) & set(peer_result['names']))} of 8"])
    return table(["System", "`floating`", "SysIdentPy's OSF", "Ratio", "Terms in common"], rows)


def proofs_by_size():
    rows = []
    for name in SYSTEMS:
        shared = {"data": system(name), "algorithm": "exact", **ORDERS}
        runs = [ours("fit", extra_terms=3, **shared), ours("fit", extra_terms=100, max_nodes=80_000_000, **shared)]
        proofs = [f"{run['notes'][-1].split('up to ')[1].split()[0]} in {duration(run['seconds'])}" for run in runs]
        rows.append([f"`{name}`", runs[0]["terms"], *proofs])
    return table(["System", "Best model's terms", "Proved, with `extra_terms=3`", "With 80 million nodes"], rows)


def benchmark_study():
    run = command("run", "benchmark", f"results_dir={get_scratch_directory() / 'benchmark'}")
    runs = len(narxsweep.load_results(get_scratch_directory() / "benchmark").select(["seed"]))
    return table(["Runs", "Whole command", "Memory"], [[f"{runs:,}", duration(run["seconds"]), run["memory"]]])
