_target_: narxsweep.datasets.published.winding
terms: {ny: 2, nu: 2, degree: 2}
