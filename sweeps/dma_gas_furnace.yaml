# Tables 2 and 3 of Abd Samad et al.: 220 candidates on the gas furnace.
dataset: gas_furnace
preprocessing: none
terms: {ny: 7, nu: 2, degree: 3}
criterion: penalty
criterion.threshold: 0.000035

algorithm: [sga, mga, dma]
algorithm.population: 110
algorithm.generations: 110
algorithm.n_terms: [5, 10, 11, 15, 20, 25, 30, 58, 108, 129]
seed: range(10)
