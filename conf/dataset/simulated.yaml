# Your own system: give dataset.equation.
_target_: narxsweep.datasets.simulated.simulate
