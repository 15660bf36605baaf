# Table 1 of Abd Samad et al., over 20 realisations and 10 seeds.
dataset: [dma_model1, dma_model2, dma_model3]
dataset.seed: range(20)
criterion: penalty
criterion.threshold: 0.1

algorithm: [sga, mga, dma]
algorithm.population: 20
algorithm.generations: 20
seed: range(10)
