_target_: narxsweep.search.algorithms.lasso.LassoPath
