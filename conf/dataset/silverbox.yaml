_target_: narxsweep.datasets.published.silverbox
terms: {ny: 5, nu: 5, degree: 3}
