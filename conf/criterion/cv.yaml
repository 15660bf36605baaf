_target_: narxsweep.search.objectives.CrossValidation
