# Scaled to [-1, 1]; alternate rows train.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: true
split: interleaved
