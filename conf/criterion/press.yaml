_target_: narxsweep.search.objectives.PRESS
