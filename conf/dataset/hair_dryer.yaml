_target_: narxsweep.datasets.published.hair_dryer
terms: {ny: 4, nu: 6, degree: 2}
