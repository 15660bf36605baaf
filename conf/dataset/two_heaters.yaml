_target_: narxsweep.datasets.published.two_heaters
terms: {ny: 3, nu: 3, degree: 2}
