_target_: narxsweep.datasets.published.pilot_plant
terms: {ny: 3, nu: 4, degree: 2}
