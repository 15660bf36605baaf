# Scaled to [-1, 1]; the first half trains.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: true
split: block
