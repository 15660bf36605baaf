_target_: narxsweep.datasets.published.wiener_hammerstein
terms: {ny: 10, nu: 10, degree: 2}
