_target_: narxsweep.search.criteria.EBIC
