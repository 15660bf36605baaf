_target_: narxsweep.datasets.published.wing_flutter
terms: {ny: 6, nu: 6, degree: 1}
