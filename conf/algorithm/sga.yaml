_target_: narxsweep.search.algorithms.sga.SimpleGA
