_target_: narxsweep.datasets.published.gas_furnace
terms: {ny: 7, nu: 2, degree: 3}
