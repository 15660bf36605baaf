_target_: narxsweep.datasets.published.thermic_wall
terms: {ny: 3, nu: 3, degree: 2}
