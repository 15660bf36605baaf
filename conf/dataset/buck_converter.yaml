_target_: narxsweep.datasets.published.buck_converter
terms: {ny: 2, nu: 2, degree: 2}
