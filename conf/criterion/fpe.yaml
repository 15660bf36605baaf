_target_: narxsweep.search.criteria.FPE
