# No scaling; the first half trains.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: false
split: block
