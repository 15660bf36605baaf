# The default method beside plain searches on every published record, by free-run error on its test rows.
dataset:
  [ball_and_hoop, buck_converter, cascaded_tanks, coupled_drives_high, coupled_drives_low, cstr, emps, f16,
   flexible_structure, gas_furnace, glass_furnace, hair_dryer, heating_system, hydraulic_actuator, motor_generator,
   pilot_plant, power_plant, silverbox, thermic_wall, two_heaters, uppsala_tanks, wiener_hammerstein, winding,
   wing_flutter]
dataset.gas_furnace.holdout: 0.333  # it has no usual test rows
criterion: ebic
algorithm: [dma, exchange, validated]
reference.nodes: 1000
