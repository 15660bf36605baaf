_target_: narxsweep.search.algorithms.nsga2.NSGA2
