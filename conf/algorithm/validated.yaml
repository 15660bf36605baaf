_target_: narxsweep.estimators.auto.validated.Validated
