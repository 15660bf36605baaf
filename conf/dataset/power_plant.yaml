_target_: narxsweep.datasets.published.power_plant
terms: {ny: 2, nu: 2, degree: 1}
