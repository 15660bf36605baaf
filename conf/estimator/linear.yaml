_target_: narxsweep.estimators.linear.estimator.LinearEstimator
