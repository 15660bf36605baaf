"""Our side of each measurement. `data` is an .npz file that the peer reads too."""

import threading
import time
from concurrent.futures import Future

import numpy as np
from harness import load_signals, time_calls

import narxsweep
from narxsweep.utils.jit import notify_on_compilation


def fit(data, **settings):
    u, y = load_signals(data)
    narxsweep.fit(u[:300], y[:300], ny=2, nu=2, degree=2, algorithm=settings.get("algorithm"), refine=True)
    if settings.get("algorithm") in (None, "floating"):  # these need kernels that the fit above does not
        narxsweep.fit(u[:300], y[:300], **settings)
    with notify_on_compilation((compiled := threading.Event()).set):
        seconds, model = time_calls(lambda: narxsweep.fit(u, y, **settings), warm=False)
    if compiled.is_set():
        return fit(data, **settings)
    found = {"seconds": seconds, "terms": len(model.terms), "certified": model.certified}
    found |= {"names": list(map(str, model.terms)), "notes": model.notes}
    return found


def evaluation(data, algorithm, orders, **settings):
    """Seconds an evaluation over one whole run, with the factoring and an empty memo."""
    from narxsweep.preprocessing.splitting import Preprocessing
    from narxsweep.search.criteria import BIC
    from narxsweep.search.design import Design
    from narxsweep.search.problem import Problem
    from narxsweep.search.run import run_search
    from narxsweep.terms.candidates import TermSettings
    from narxsweep.utils.registry import get_builtin_option

    dataset = narxsweep.Dataset(narxsweep.as_signals(*load_signals(data)))

    def run(budget=None):
        problem = Problem(Design.from_dataset(dataset, TermSettings(**orders), Preprocessing()), BIC(), "bic")
        return run_search(
            problem, get_builtin_option("algorithm", algorithm).component(**settings), 0, 0, budget
        ).evaluator.evaluations

    run(10)
    seconds, evaluations = time_calls(run, warm=False)
    return {"seconds": seconds / evaluations}


def objective(data, criterion, orders, held, size):
    """Seconds for each subset of `size` terms that the memo lacks, and the first few subsets with their errors."""
    from narxsweep.preprocessing.splitting import Preprocessing
    from narxsweep.search.design import Design
    from narxsweep.search.evaluator import Evaluator
    from narxsweep.search.problem import Problem
    from narxsweep.terms.candidates import TermSettings
    from narxsweep.utils.registry import get_builtin_option

    design = Design.from_dataset(
        narxsweep.Dataset(narxsweep.as_signals(*load_signals(data))), TermSettings(**orders), Preprocessing()
    )
    evaluator = Evaluator(Problem(design, get_builtin_option("criterion", criterion).component(), criterion))
    draws = np.random.default_rng(0).random((20, 300, evaluator.n_candidates))
    draws[..., [column for column in range(evaluator.n_candidates) if design.candidates.term(column).name in held]] = 0
    batches, times = draws.argsort().argsort() < size, []
    for masks in batches:
        seconds, costs = time_calls(lambda masks=masks: evaluator(masks), warm=False, seconds=0)
        times.append(seconds / len(masks))
    errors, subsets = costs[:10] / evaluator.problem.weights[size], [np.flatnonzero(m).tolist() for m in masks[:10]]
    return {"seconds": min(times), "subsets": subsets, "errors": errors.tolist()}


def use_model(data, operation, **orders):
    u, y = load_signals(data)
    settings = {"algorithm": "dma", "n_terms": 10, **orders}
    model = narxsweep.fit(u, y, **settings)
    work = {
        "free run": lambda: model.simulate(u, y[: orders["ny"]]),
        "one step": lambda: model.predict(u, y),
        "validation": lambda: model.validate(u, y).passed,
        "refinement": lambda: narxsweep.fit(u, y, refine=True, **settings),
    }[operation]
    seconds, result = time_calls(work)
    return {"seconds": seconds} | ({"rmse": result.validate(u, y).free_run.rmse} if operation == "refinement" else {})


def recover(data, cases, **settings):
    arrays = dict(np.load(data))

    def fitted(i, orders):
        return narxsweep.fit(arrays[f"u{i}"], arrays[f"y{i}"], **orders, **settings)

    narxsweep.fit(arrays["u0"], arrays["y0"], refine=True)
    fitted(0, cases[0][0])
    seconds, models = time_calls(lambda: [fitted(i, orders) for i, (orders, _) in enumerate(cases)], warm=False)
    terms, kinds = [list(map(str, model.terms)) for model in models], [model.noise_model.kind for model in models]
    return {"seconds": seconds / len(cases), "terms": terms, "noise_models": kinds}


def read(path):
    def work():
        return narxsweep.read_signals(path, ["u"], "y")

    return {"first": time_calls(work, warm=False, seconds=0)[0], "seconds": time_calls(work)[0]}


def analyse(directory, operation):
    work = {"load": lambda r: r.runs, "consistency": lambda r: r.consistency(), "compare": lambda r: r.compare()}[
        operation
    ]
    return {"seconds": time_calls(lambda: work(narxsweep.load_results(directory)), warm=False)[0]}


def driver_ceiling(overrides):
    """Batches and rows a second through the driver alone, with workers that answer at once."""
    import pyarrow as pa

    from narxsweep.sweep import runner
    from narxsweep.sweep.config.loading import load_config
    from narxsweep.sweep.execution import backlog
    from narxsweep.sweep.execution.local_executor import LocalExecutor
    from narxsweep.sweep.execution.worker import Worker
    from narxsweep.sweep.jobs import Report, Runs, get_job_size
    from narxsweep.sweep.plan import make_plan
    from narxsweep.sweep.progress import Progress

    plan, sample, batches = make_plan(load_config("basic", overrides)), [], []
    run_batch = Worker(None, print).run_batch

    def submit(_, jobs):
        future, runs = Future(), [job for job in jobs if isinstance(job, Runs)]
        if not sample and runs:  # real rows, so that they compress and write like any others
            seeds = np.arange(5000)
            sample.append(run_batch([runs[0]._replace(seeds=seeds)], {0: plan.sources[0].load()}).runs)
        batches.append(time.perf_counter())
        rows = pa.concat_tables(sample).slice(0, sum(map(get_job_size, runs))) if sample else run_batch([], {}).runs
        future.set_result(Report(rows, [], [backlog_seconds(job) for job in jobs], list(map(get_job_size, jobs)), {}))
        return future

    def backlog_seconds(job):
        return costs.estimate_prior_seconds(job) * get_job_size(job)

    costs, LocalExecutor.submit = backlog.Costs(plan), submit
    runner.run_plan(plan, Progress())
    return {"rows": plan.n_runs / (time.perf_counter() - batches[1])}


def planning(overrides):
    from narxsweep.sweep.config.loading import load_config
    from narxsweep.sweep.plan import make_plan

    return {"seconds": time_calls(lambda: make_plan(load_config("basic", overrides)).n_runs)[0]}


def ray_round_trips():
    """Batches a second through Ray: each is one short run, so the driver and Ray's own work are all there is."""
    from narxsweep.sweep.config.loading import load_config
    from narxsweep.sweep.execution import backlog
    from narxsweep.sweep.plan import make_plan
    from narxsweep.sweep.progress import Progress
    from narxsweep.sweep.runner import run_plan

    times = []
    backlog.MIN_BATCH_SECONDS = backlog.MAX_BATCH_SECONDS = 1e-9
    progress = Progress()
    progress.advance = lambda _: times.append(time.perf_counter())
    overrides = ["algorithm=random", "algorithm.samples=1", "seed=range(4000)", "executor=ray", "results_dir=trips"]
    run_plan(make_plan(load_config("basic", overrides)), progress)
    return {"batches": (len(times) - 501) / (times[-1] - times[500])}
