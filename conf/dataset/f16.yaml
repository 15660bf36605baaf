_target_: narxsweep.datasets.published.f16
terms: {ny: 4, nu: 4, degree: 2}
