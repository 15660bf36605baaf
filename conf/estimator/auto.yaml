_target_: narxsweep.estimators.auto.estimator.AutoEstimator
