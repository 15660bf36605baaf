_target_: narxsweep.datasets.published.flexible_structure
terms: {ny: 6, nu: 6, degree: 1}
