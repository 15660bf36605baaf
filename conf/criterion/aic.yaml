_target_: narxsweep.search.criteria.AIC
