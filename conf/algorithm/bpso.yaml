_target_: narxsweep.search.algorithms.bpso.ParticleSwarm
