dataset: s2
dataset.length: 120
dataset.test_length: 30
dataset.seed: ${seed}
seed: range(2)
terms: {ny: 1, nu: 1, degree: 3, functions: [abs]}
noise_model: [white, arma]
algorithm: [dma, mine.Singles]
algorithm.fail: [false, true]
executor: local
