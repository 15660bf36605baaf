# Ray, unless the whole plan is under about two seconds of work.
_target_: narxsweep.sweep.config.executor.ExecutorSettings
