_target_: narxsweep.datasets.published.ball_and_hoop
terms: {ny: 4, nu: 4, degree: 2}
