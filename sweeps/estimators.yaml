# Every estimator on the published records, ranked by free-run test error. It needs the extras sysidentpy, fastcan and
# sklearn, and downloads the records. Those that do not choose their lags get three of each signal.
dataset:
  [ball_and_hoop, buck_converter, cascaded_tanks, coupled_drives_high, coupled_drives_low, cstr, emps, f16,
  flexible_structure, gas_furnace, glass_furnace, hair_dryer, heating_system, hydraulic_actuator, motor_generator,
  pilot_plant, power_plant, silverbox, thermic_wall, two_heaters, uppsala_tanks, wiener_hammerstein, winding,
  wing_flutter]
dataset.gas_furnace.holdout: 0.333  # it has no usual test rows
reference.nodes: 1000
estimator:
  [polynomial, auto, linear, state_space, ensemble, sysidentpy.FROLS, fastcan.NARX, sklearn.kernel_ridge.KernelRidge]
terms: {ny: 3, nu: 3, degree: 2}
estimator.FROLS: {ylag: 3, xlag: 3, info_criteria: bic}
estimator.NARX: {max_delay: 3}
estimator.KernelRidge: {ny: 3, nu: 3, kernel: rbf, alpha: 0.01, max_rows: 2000}
