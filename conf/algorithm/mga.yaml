_target_: narxsweep.search.algorithms.mga.ModifiedGA
