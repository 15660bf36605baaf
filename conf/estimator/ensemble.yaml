_target_: narxsweep.estimators.ensemble.EnsembleEstimator
