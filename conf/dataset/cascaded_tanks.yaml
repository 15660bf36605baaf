_target_: narxsweep.datasets.published.cascaded_tanks
terms: {ny: 5, nu: 5, degree: 3}
