_target_: narxsweep.datasets.published.emps
terms: {ny: 3, nu: 3, degree: 2}
