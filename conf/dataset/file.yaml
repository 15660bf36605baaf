_target_: narxsweep.datasets.file.load
