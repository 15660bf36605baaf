# Every built-in search at one budget, on ten problems of 14 to 1,000 candidates.
# This is version 1: any change to a problem, the criterion, the budget or the seeds makes a new version.
# To place your own algorithm among these: narxsweep run benchmark algorithm=my_search.MyAlgorithm
dataset: [dc_motor, dma_model1, dma_model3, hair_dryer, motor_generator, cascaded_tanks, s2, s3, gas_furnace, s4]
dataset.dc_motor.terms: {ny: 2, nu: 2, degree: 2, constant: false}  # 14 candidates
dataset.dma_model1.terms: {ny: 1, nu: 2, degree: 3}                 # 20
dataset.dma_model3.terms: {ny: 2, nu: 2, degree: 3}                 # 35
dataset.hair_dryer.terms: {ny: 3, nu: 5, degree: 2}                 # 45
dataset.motor_generator.terms: {ny: 5, nu: 5, degree: 2}            # 66
dataset.cascaded_tanks.terms: {ny: 3, nu: 3, degree: 3}             # 84
dataset.s2.terms: {ny: 4, nu: 4, degree: 3}                         # 165
dataset.s3.terms: {ny: 4, nu: 4, degree: 3}                         # 165
dataset.gas_furnace.terms: {ny: 7, nu: 2, degree: 3}                # 220
dataset.s4.terms: {ny: 5, nu: 5, degree: 4, constant: false}        # 1,000
dataset.s4.length: 200
preprocessing: usual
criterion: ebic
reference.nodes: 80000000

algorithm: [exchange, exact, dma, floating, iofr, lasso, ramss, nsga2, abc, bpso, sga, mga, random]
budget: 20000
seed: range(8)  # fewer than the data sets, so that pooled intervals and tests take those as the repeats
algorithm.sga.best_ever: true
# Long enough that the budget is what ends them.
algorithm.random.samples: 20000
algorithm.ramss.iterations: 200
algorithm.nsga2.generations: 400
algorithm.sga.generations: 1000
algorithm.mga.generations: 1200
