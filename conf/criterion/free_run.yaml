_target_: narxsweep.search.objectives.FreeRun
