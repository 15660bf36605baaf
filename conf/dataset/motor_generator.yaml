_target_: narxsweep.datasets.published.motor_generator
terms: {ny: 2, nu: 2, degree: 2}
