_target_: narxsweep.search.algorithms.iofr.IterativeOFR
