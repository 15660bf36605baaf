"""Other libraries' optimisers as algorithms, by name: `niapy.GreyWolfOptimizer`, `pymoo.GA`."""
