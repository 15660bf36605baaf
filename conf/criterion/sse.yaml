_target_: narxsweep.search.criteria.SSE
