"""Benchmarks of reading data, fitting it and using the model."""

import pandas as pd
from harness import command, duration, get_scratch_directory, headline, ours, peer, ratio, table
from systems import FIELD_ORDERS, timing_data, timing_file


def long_records():
    fits = {n: ours("fit", data=timing_data(n), ny=5, nu=5, degree=3) for n in (100_000, 300_000, 1_000_000)}
    return table(
        ["Samples", "Default `fit`", "Memory"],
        [[f"{n:,}", duration(f["seconds"]), f["memory"]] for n, f in fits.items()],
    )


def kinds_of_fit():
    exchange = {"algorithm": "exchange"}
    kinds = [{}, *(exchange | {"noise_model": kind} for kind in ("arma", "output"))]
    kinds += [exchange | {"criterion": name} for name in ("press", "cv", "free_run")]
    kinds += [{"algorithm": name} for name in ("floating", "iofr", "lasso", "ramss", "nsga2")]
    kinds += [exchange | {"degree": 2, "functions": ["abs", "sign"]}]
    lengths, rows = (500, 5000), []
    for kind in kinds:
        row = [" ".join(f"`{key}={value}`" for key, value in kind.items()).replace("'", "") or "the default"]
        for length in lengths:
            api_result, cli_result = _time_api_and_cli(length, FIELD_ORDERS | kind)
            row.append(f"{duration(api_result['seconds'])}; {duration(cli_result['seconds'])}")
        rows.append([*row, cli_result["memory"]])
    peers = {"fastcan, refined": {"tool": "fastcan", "n_terms": 6, "refine": True}, "FROLS, by BIC": {"tool": "frols"}}
    for label, settings in peers.items():
        found = [peer("fit", data=timing_data(length), **settings, **FIELD_ORDERS) for length in lengths]
        rows.append([label, *(duration(each["seconds"]) for each in found), found[-1]["memory"]])
    return table(["Settings", *(f"{length:,} samples" for length in lengths), "Memory"], rows)


def widest():
    orders, rows = {"ny": 18, "nu": 19, "degree": 3}, []
    for label, settings in {"`dma`, 10 terms": {"algorithm": "dma", "n_terms": 10}, "the default": {}}.items():
        cli_result = command("fit", timing_file(20_000), "-u", "u", "-y", "y", *_overrides(orders | settings))
        rows.append([label, duration(cli_result["seconds"]), cli_result["memory"]])
    peer_result = peer("fit", data=timing_data(20_000), tool="fastcan", n_terms=10, **orders)
    return table(
        ["Fit", "Time", "Memory"],
        [*rows, ["fastcan, 10 terms", duration(peer_result["seconds"]), peer_result["memory"]]],
    )


def _time_api_and_cli(length, settings):
    api_result = ours("fit", data=timing_data(length), **settings)  # first, so that the command has nothing to compile
    return api_result, command(
        "fit", timing_file(length), "-u", "u", "-y", "y", "--holdout", "0", *_overrides(settings)
    )


def _overrides(settings):
    groups = dict.fromkeys(("ny", "nu", "degree", "functions"), "terms.") | {"n_terms": "algorithm."}
    return [f"{groups.get(key, '')}{key}={value}" for key, value in settings.items()]


def open_orders():
    fits = {n: ours("fit", data=timing_data(n)) for n in (200, 2000, 20_000, 100_000)}
    return table(
        ["Samples", "`fit(u, y)`", "Memory"], [[f"{n:,}", duration(f["seconds"]), f["memory"]] for n, f in fits.items()]
    )


def model_use():
    rows = []
    tools = {
        "free run": ["fastcan", "frols"],
        "one step": ["frols"],
        "validation": ["frols"],
        "refinement": ["fastcan"],
    }
    for operation, peers in tools.items():
        for length in (500, 5000, 50_000):
            shared = {"data": timing_data(length), "operation": operation, "ny": 2, "nu": 2, "degree": 3}
            our_result = ours("use_model", **shared)
            tool, peer_result = min(
                ((t, peer("use_model", tool=t, **shared)) for t in peers), key=lambda p: p[1]["seconds"]
            )
            label = operation + (
                f" (RMSE {our_result['rmse']:.4g} against {peer_result['rmse']:.4g})"
                if operation == "refinement"
                else ""
            )
            named = f"{duration(peer_result['seconds'])}, {tool.replace('frols', 'SysIdentPy')}"
            rows.append(
                [
                    label,
                    f"{length:,}",
                    duration(our_result["seconds"]),
                    named,
                    ratio(peer_result["seconds"], our_result["seconds"]),
                ]
            )
    return table(["What", "Samples", "Ours", "Fastest peer", "Ratio"], rows)


def reading():
    cases = [("plain", length) for length in (1000, 100_000, 1_000_000)]
    cases += [(kind, 1_000_000) for kind in ("a footer", "day-first dates")] + [("xlsx", 100_000)]
    rows = []
    for kind, length in cases:
        path, options = _saved_as(kind, length)
        our_result, peer_result = ours("read", path=path), peer("read", path=path, **options)
        row = [f"{length:,}", kind]
        for key in "seconds", "first":
            row += [
                duration(our_result[key]),
                f"{duration(peer_result[key])} ({ratio(peer_result[key], our_result[key])})",
            ]
        rows.append([*row, f"{our_result['memory']}; {peer_result['memory']}"])
    return table(["Rows", "File", "`read_signals`", "pandas", "With imports: ours", "pandas", "Memory"], rows)


def _saved_as(kind, length):
    """A file, and what pandas must be told about it."""
    plain, path = timing_file(length), get_scratch_directory() / ("rig.xlsx" if kind == "xlsx" else "rig.csv")
    if kind == "plain":
        return plain, {}
    if kind == "a footer":
        path.write_bytes(plain.read_bytes() + b"Mean,0,0\n")
        return path, {"nrows": length}
    frame = pd.read_csv(plain)
    if kind == "xlsx":
        frame.to_excel(path, index=False)
        return path, {"engine": "calamine"}
    frame["time"] = pd.date_range("2026-01-01", periods=length, freq="s").strftime("%d/%m/%Y %H:%M:%S")
    frame.to_csv(path, index=False)
    return path, {"parse_dates": ["time"], "dayfirst": True}


def commands():
    small, large = timing_file(1000), timing_file(10_000)
    fit = ["-u", "u", "-y", "y", "--save", "model.json"]
    lines = {
        "`--help`": ["--help"],
        "`list`": ["list"],
        "`run abc_vs_bpso --dry-run`": ["run", "abc_vs_bpso", "--dry-run"],
        "`run basic --dry-run`, 1,000 realisations": ["run", "basic", "dataset.seed=range(1000)", "--dry-run"],
        "the same with 10,000": ["run", "basic", "dataset.seed=range(10000)", "--dry-run"],
        "`fit`, 1,000 rows, choosing lags and degree": ["fit", small, *fit],
        "`fit`, 10,000 rows": ["fit", large, *fit],
        "`predict`, 10,000 rows": ["predict", "model.json", large, "--save", "out.csv"],
        "`predict`, 100,000 rows": ["predict", "model.json", timing_file(100_000), "--save", "out.csv"],
    }
    command("fit", large, *fit)
    found = {label: command(*line, repeats=3) for label, line in lines.items()}
    return table(
        ["Command", "Time", "Memory"], [[label, duration(f["seconds"]), f["memory"]] for label, f in found.items()]
    )


def first_runs():
    lines = {
        "study": ["run", "abc_vs_bpso", "results_dir=cold"],
        "`fit`": ["fit", timing_file(1000), "-u", "u", "-y", "y"],
    }
    for i, (label, line) in enumerate(lines.items()):
        cold = command(*line, NUMBA_CACHE_DIR=str(get_scratch_directory() / f"kernels{i}"))
        headline(f"The first {label} on a machine, with compilation", duration(cold["seconds"]))
