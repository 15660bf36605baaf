# Ray, on this machine's cores or at `address`.
_target_: narxsweep.sweep.config.executor.ExecutorSettings
