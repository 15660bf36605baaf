_target_: narxsweep.datasets.published.coupled_drives_low
terms: {ny: 4, nu: 4, degree: 3}
