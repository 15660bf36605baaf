_target_: narxsweep.datasets.published.uppsala_tanks
terms: {ny: 3, nu: 3, degree: 3}
