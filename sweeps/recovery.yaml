# How often each algorithm finds the true terms, at equal evaluation budgets.
dataset: [dma_model1, dma_model2, dma_model3, s1, s2, s3, s4, s6]
dataset.seed: range(10)
criterion: ebic

algorithm: [random, sga, mga, abc, bpso, dma, exchange, exact, validated]
budget: [3000, 30000]
algorithm.best_ever: true
# Long enough that the budget is what ends them.
algorithm.samples: 30000
algorithm.iterations: 1000
algorithm.generations: 2000
