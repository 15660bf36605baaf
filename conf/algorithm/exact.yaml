_target_: narxsweep.search.algorithms.exact.Exact
