_target_: narxsweep.datasets.published.glass_furnace
terms: {ny: 3, nu: 3, degree: 2}
