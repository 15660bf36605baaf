"""Benchmarks of the searches. Each returns a Markdown table."""

import itertools
import subprocess
from math import comb

import numpy as np
from harness import (
    command,
    duration,
    get_scratch_directory,
    headline,
    load_signals,
    ours,
    peer,
    ratio,
    save_arrays,
    table,
)
from systems import drawn_systems, real_problems, timing_data, timing_file

import narxsweep

ORDERS = {
    14: {"ny": 2, "nu": 2, "degree": 2, "constant": False},
    35: {"ny": 2, "nu": 2, "degree": 3},
    165: {"ny": 4, "nu": 4, "degree": 3},
    220: {"ny": 7, "nu": 2, "degree": 3},
    1001: {"ny": 5, "nu": 5, "degree": 4},
}
SHAPES = [(500, 2, 2), (500, 2, 3), (5000, 2, 3), (2000, 5, 3), (20_000, 5, 3), (5000, 10, 3)]  # rows, lags, degree
UNSEEN_SEED = 5000  # the defaults were chosen on problems drawn with seed 1


def furnace():
    signals = narxsweep.load_dataset("gas_furnace").signals
    return save_arrays("furnace", u=signals.u[:, 0], y=signals.y)


def study():
    directories = (get_scratch_directory() / f"study{i}" for i in range(3))
    run = min(
        (command("run", "abc_vs_bpso", f"results_dir={directory}") for directory in directories),
        key=lambda r: r["seconds"],
    )
    evaluations = (
        narxsweep.load_results(get_scratch_directory() / "study0").runs.groupby("algorithm")["evaluations"].sum()
    )
    motor = narxsweep.load_dataset("dc_motor").signals
    data = save_arrays("motor", u=motor.u[:501, 0], y=motor.y[:501])
    each = {
        a: peer("evaluation", data=data, algorithm=a, orders=ORDERS[14], evaluations=30_000)["seconds"]
        for a in ("abc", "bpso")
    }
    peer_result = sum(each[name] * evaluations[name] for name in each) / 2
    our_result = f"{duration(run['seconds'])} and {run['memory']} for {evaluations.sum() / 1e6:.0f} million evaluations"
    scaled = f"{duration(peer_result)}: NiaPy at {duration(each['abc'])} each, PySwarms at {duration(each['bpso'])}"
    headline("The consistency study", our_result, scaled, ratio(peer_result, run["seconds"]))


def swarms():
    rows, algorithms = [], ("abc", "bpso", "sga", "mga", "nsga2", "random")
    for width, orders in ORDERS.items():
        rows.append([f"{width:,}"])
        data = furnace() if width == 220 else timing_data(500 if width < 1000 else 2000)
        whole, sample = (30_000, 6000) if width < 100 else (12_100, 1210) if width < 1000 else (600, 60)
        for algorithm in algorithms:
            size = 110 if width == 220 and algorithm.endswith("ga") else 30
            swarm = {"swarm_size": size, "iterations": whole // size}
            settings = {"abc": swarm, "bpso": swarm, "random": {"samples": whole}}.get(algorithm)
            settings = settings or {"population": size, "generations": whole // size}
            shared = {"data": data, "algorithm": algorithm, "orders": orders}
            our_result = ours("evaluation", **shared, **settings)["seconds"]
            peer_result = peer("evaluation", **shared, evaluations=sample, population=size)["seconds"]
            rows[-1].append(f"{duration(our_result)} ({ratio(peer_result, our_result)})")
    return table(["Candidates", *(f"`{algorithm}`" for algorithm in algorithms)], rows)


def forward_selection():
    rows = []
    for length, lags, degree in SHAPES:
        shared = {"data": timing_data(length), "ny": lags, "nu": lags, "degree": degree}
        our_result = ours("fit", algorithm="dma", n_terms=10, **shared)
        by_bic = ours("fit", algorithm="dma", criterion="bic", max_terms=15, **shared)
        row = [
            f"{length:,} × {comb(2 * lags + degree, degree):,}",
            duration(our_result["seconds"]),
            our_result["memory"],
        ]
        for tool, n_terms, against in [("fastcan", 10, our_result), ("frols", 10, our_result), ("frols", None, by_bic)]:
            peer_result = peer("fit", tool=tool, n_terms=n_terms, **shared)["seconds"]
            row.append(f"{duration(peer_result)} ({ratio(peer_result, against['seconds'])})")
        rows.append(row)
    return table(["Rows × candidates", "`dma`", "Memory", "fastcan", "FROLS", "FROLS, size by BIC"], rows)


def swaps():
    rows = []
    for length, lags, degree in SHAPES:
        shared = {"data": timing_data(length), "ny": lags, "nu": lags, "degree": degree, "n_terms": 10}
        our_result, once = (ours("fit", algorithm="exchange", **shared, **more) for more in ({}, {"restarts": 0}))
        peer_result = peer("fit", tool="fastcan", refine=True, **shared)["seconds"]
        times = [f"{duration(side['seconds'])} ({ratio(peer_result, side['seconds'])})" for side in (once, our_result)]
        rows.append(
            [f"{length:,} × {comb(2 * lags + degree, degree):,}", duration(peer_result), *times, our_result["memory"]]
        )
    return table(["Rows × candidates", "fastcan, refined", "`exchange`, no restarts", "`exchange`", "Memory"], rows)


def algorithms():
    swarm, genetic = {"swarm_size": 20, "iterations": 30}, {"population": 20, "generations": 30}
    settings = {"abc": swarm, "bpso": swarm, "sga": genetic, "mga": genetic, "random": {"samples": 600}}
    settings |= {"dma": {}, "exchange": {}, "exact": {"max_nodes": 1_000_000}}
    rows, widths = [], (14, 35, 220, 1001)
    for length, (algorithm, own) in itertools.product((2000, 20_000), settings.items()):
        row = [f"{length:,}", f"`{algorithm}`"]
        for orders in map(ORDERS.get, widths):
            overrides = [f"terms.{key}={value}" for key, value in orders.items()]
            overrides += [f"algorithm={algorithm}", *(f"algorithm.{key}={value}" for key, value in own.items())]
            api_result = ours("fit", data=timing_data(length), algorithm=algorithm, **orders, **own)
            cli_result = command("fit", timing_file(length), "-u", "u", "-y", "y", *overrides)
            row.append(f"{duration(api_result['seconds'])}; {duration(cli_result['seconds'])}")
        rows.append([*row, cli_result["memory"]])
    return table(["Rows", "Algorithm", *(f"{width:,} candidates" for width in widths), "Memory at 1,001"], rows)


def certification():
    from oracles import regressors

    rows = []
    for ny, nu, degree in [(3, 3, 2), (2, 2, 3), (4, 3, 2), (4, 4, 2)]:
        our_result = ours("fit", data=furnace(), algorithm="exact", criterion="bic", ny=ny, nu=nu, degree=degree)
        _, matrix, target = regressors(*load_signals(furnace()), ny, nu, degree)
        assert our_result["certified"]
        row = [matrix.shape[1], our_result["terms"], duration(our_result["seconds"]), "not run", ""]
        if matrix.shape[1] in (28, 36):
            np.savetxt(get_scratch_directory() / "leaps.txt", np.column_stack([target, matrix]))
            script = (
                "d <- as.matrix(read.table('leaps.txt')); library(leaps); x <- d[, -1]; cat(system.time("
                "regsubsets(x, d[, 1], nvmax=ncol(x), intercept=FALSE, really.big=TRUE))[['elapsed']])"
            )
            peer_result = float(
                subprocess.run(
                    ["Rscript", "-e", script], cwd=get_scratch_directory(), capture_output=True, check=True
                ).stdout
            )
            row[3:] = duration(peer_result), ratio(peer_result, our_result["seconds"])
        if matrix.shape[1] == 36:
            headline("Proving the best of 2³⁶ subsets", row[2], f"{row[3]}, R's leaps", row[4])
        else:
            rows.append(row)
    return table(["Candidates", "Terms", "`exact`", "R leaps", "Ratio"], rows)


def optimality():
    small = ((2, 2, 2), (2, 2, 3), (3, 3, 2))
    drawn = ((d.signals.u, d.signals.y, orders) for d, orders, _ in drawn_systems(UNSEEN_SEED, small))
    rows = []
    for kind, problems in ("Stretches of real data", real_problems(UNSEEN_SEED)), ("Drawn systems", drawn):
        reached = []
        for u, y, settings in itertools.islice(problems, 500):
            # Another seed, so that the proof does not start from the very answer that it judges.
            proven = narxsweep.fit(u, y, algorithm="exact", max_nodes=20_000_000, seed=1, **settings)
            if proven.certified:
                reached.append(narxsweep.fit(u, y, algorithm="exchange", **settings).score <= proven.score + 1e-6)
        rows.append([kind, 500, len(reached), f"{sum(reached)} ({np.mean(reached):.1%})"])
    return table(["Problems", "Drawn", "Certified", "`exchange` reached the optimum"], rows)
