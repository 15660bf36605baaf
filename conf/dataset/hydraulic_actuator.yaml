_target_: narxsweep.datasets.published.hydraulic_actuator
terms: {ny: 3, nu: 3, degree: 3}
