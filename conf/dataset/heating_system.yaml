_target_: narxsweep.datasets.published.heating_system
terms: {ny: 3, nu: 3, degree: 2}
