# No scaling; alternate rows train.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: false
split: interleaved
