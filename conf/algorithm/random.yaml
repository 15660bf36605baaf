_target_: narxsweep.search.algorithms.random.RandomSearch
