_target_: narxsweep.search.criteria.BIC
