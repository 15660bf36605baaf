_target_: narxsweep.search.algorithms.ramss.RaMSS
