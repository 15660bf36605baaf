_target_: narxsweep.datasets.published.cstr
terms: {ny: 3, nu: 3, degree: 3}
