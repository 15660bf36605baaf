"""A sweep's runs must find compiled whatever they need, or compiling would count against their time limit."""

import subprocess
import sys

# It runs in a new process, where no kernel is loaded yet, and prints those that the runs load after the warm-up.
LIST_LATE_KERNELS = """
import sys
from narxsweep import run_sweep
from narxsweep.utils import kernel_cache
from narxsweep.sweep import runner
from narxsweep.sweep.execution import warmup as warm_up

def warm_up_and_trace(plan, executor):
    for job in warm_up._list_warmup_jobs(plan):
        warm_up._run_warmup_job(job)
    load = kernel_cache.KernelCache.load_overload
    kernel_cache.KernelCache.load_overload = lambda cache, *arguments: print(cache._name) or load(cache, *arguments)
    print("warm")

runner.warm_up = warm_up_and_trace
run_sweep("basic", sys.argv[1:])
"""


def test_warm_up_loads_every_kernel_that_runs_need(tmp_path):
    overrides = ["dataset=s3", "terms.ny=3", "terms.nu=3", "terms.degree=2,3", "algorithm=sga,random", "seed=0"]
    command = [sys.executable, "-c", LIST_LATE_KERNELS, *overrides, "reference.nodes=100000", "executor=local"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["warm"]
