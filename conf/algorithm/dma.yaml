_target_: narxsweep.search.algorithms.dma.DeterministicMutation
