"""Benchmarks of the sweep engine and the statistics."""

from harness import command, duration, get_scratch_directory, ours, peer, ratio, table

SHORT_RUNS = ["algorithm=abc", "algorithm.swarm_size=10", "algorithm.iterations=20", "terms.constant=false"]


def million_runs():
    rows = []
    for runs in (100_000, 1_000_000):
        directory = get_scratch_directory() / f"short{runs}"
        grid = ["preprocessing=pp1,pp2", "criterion=aic,mdl", f"seed=range({runs // 4})", f"results_dir={directory}"]
        run = command("run", "basic", *SHORT_RUNS, *grid)
        found = [run, command("run", "basic", *SHORT_RUNS, *grid)]
        found += [
            *(ours("analyse", directory=directory, operation=operation) for operation in ("consistency", "load")),
            command("report", directory),
        ]
        rows.append(
            [f"{runs:,}", f"{runs / run['seconds']:,.0f}", *(f"{duration(f['seconds'])}, {f['memory']}" for f in found)]
        )
    return table(
        ["Runs", "Runs a second", "Whole command", "Again, all stored", "`consistency()`", "`runs`", "`report`"], rows
    )


def overhead():
    no_op_overrides = [
        "algorithm=random",
        "algorithm.samples=1",
        "seed=range(200000)",
        "executor=ray",
        "results_dir=idle",
    ]
    our_result = command("run", "basic", *no_op_overrides)["seconds"] / 200_000
    tune, launcher = (peer("empty_jobs", tool=tool, count=200)["seconds"] for tool in ("tune", "launcher"))
    peer_result = f"{duration(tune)}, Ray Tune; {duration(launcher)}, hydra-ray-launcher"
    row = [duration(our_result), peer_result, ratio(min(tune, launcher), our_result)]
    return table(["A sweep's cost for each run", "Peers", "Ratio"], [row])


def planning():
    settings = ["algorithm=abc", "algorithm.limit=range(1,20001)"]
    plans = {
        "3,000 problems": (["dataset.seed=range(3000)"], "seed=${dataset.seed}"),
        "20,000 settings": (settings, "budget=${algorithm.limit}"),
    }
    rows = [
        [label, *(duration(ours("planning", overrides=each)["seconds"]) for each in (grid, [*grid, tied]))]
        for label, (grid, tied) in plans.items()
    ]
    return table(["Planning", "Plain", "With a key that follows the axis"], rows)


def scaling():
    grid = [
        "algorithm=bpso",
        "algorithm.iterations=200",
        "dataset=s2",
        "terms.degree=2",
        "seed=range(42000)",
        "executor=ray",
    ]
    one, two = (
        command("run", "basic", *grid, f"executor.workers={n}", f"results_dir=scaling{n}")["seconds"] for n in (1, 2)
    )
    return table(
        ["One worker", "Two workers", "Efficiency, whole command"],
        [[duration(one), duration(two), f"{one / two / 2:.0%}"]],
    )


def driver():
    rows = ours(
        "driver_ceiling", overrides=[*SHORT_RUNS, "seed=range(1000000)", "executor=local", "results_dir=ceiling"]
    )
    batches = ours("ray_round_trips")
    return table(
        ["Batches a second, through Ray", "Rows a second, into Parquet"],
        [[f"{batches['batches']:,.0f}", f"{rows['rows']:,.0f}"]],
    )


def report():
    command("run", "abc_vs_bpso", "results_dir=reported")
    found = {
        "`report`": command("report", "reported", repeats=2),
        "with `--export`": command("report", "reported", "--export", "figures"),
    }
    found |= {
        f"`{operation}`": ours("analyse", directory="reported", operation=operation)
        for operation in ("load", "consistency", "compare")
    }
    return table(
        ["On the main study", "Time", "Memory"],
        [[label, duration(f["seconds"]), f["memory"]] for label, f in found.items()],
    )
