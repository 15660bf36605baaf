_target_: narxsweep.search.criteria.Penalty
