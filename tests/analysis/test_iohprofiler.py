import iohinspector
import numpy as np
import pytest

import narxsweep


def test_iohinspector_reads_every_run(tmp_path):
    overrides = ["dataset=s2,s3", "dataset.seed=0,1", "algorithm=bpso,dma,exact", "algorithm.bpso.swarm_size=4,8"]
    overrides += ["terms.ny=2", "terms.nu=2", "terms.degree=2"]
    results = narxsweep.run_sweep(
        "basic", [*overrides, "seed=0,1,2", "executor=local", f"results_dir={tmp_path / 'r'}"]
    )
    manager = iohinspector.DataManager()
    manager.add_folder(str(results.export_iohprofiler(tmp_path / "ioh")))
    overview, data = manager.overview.to_pandas(), manager.load(monotonic=False).to_pandas()
    assert set(overview["algorithm_name"]) == {"bpso swarm_size=4", "bpso swarm_size=8", "dma", "exact"}
    assert set(overview["function_name"]) == set(results.problems["family"]) and set(overview["instance"]) == {1, 2}
    runs, traces = results.runs, data.groupby("data_id")
    np.testing.assert_allclose(np.sort(traces["raw_y"].min()), np.sort(runs["gap"]), atol=1e-9)
    assert sorted(traces["evaluations"].max()) == sorted(runs["evaluations"]) == sorted(overview["evals"])
    hitting_times = data[data["raw_y"] == 0].groupby("data_id")["evaluations"].min()
    assert sorted(hitting_times) == sorted(runs["evaluations_to_best"][runs["success"]])
    with pytest.raises(narxsweep.NarxsweepError, match="not an empty directory"):
        results.export_iohprofiler(tmp_path / "ioh")
