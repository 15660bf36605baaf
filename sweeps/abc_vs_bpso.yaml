# The consistency study of Zabidi et al.: 180 ABC and 45 BPSO runs on each of 12 problems.
dataset: dc_motor
preprocessing: [pp1, pp2, pp3, pp4]
criterion: [aic, fpe, mdl]
terms: {ny: 2, nu: 2, degree: 2, constant: false}

algorithm: [abc, bpso]
algorithm.swarm_size: [10, 20, 30, 40, 50]
algorithm.iterations: [500, 1000, 1500]
algorithm.limit: [10, 20, 50, 100]  # only ABC has a limit
seed: [0, 10000, 20000]
