_target_: narxsweep.search.algorithms.abc.BeeColony
