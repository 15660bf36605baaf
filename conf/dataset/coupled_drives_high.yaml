_target_: narxsweep.datasets.published.coupled_drives_high
terms: {ny: 4, nu: 4, degree: 3}
