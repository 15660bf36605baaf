_target_: narxsweep.search.algorithms.exchange.Exchange
