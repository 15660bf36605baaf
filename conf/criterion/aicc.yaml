_target_: narxsweep.search.criteria.AICc
