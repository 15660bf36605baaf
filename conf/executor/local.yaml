# In this process.
_target_: narxsweep.sweep.config.executor.ExecutorSettings
