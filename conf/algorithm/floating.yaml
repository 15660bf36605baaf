_target_: narxsweep.search.algorithms.floating.FloatingSearch
