# No scaling; every row trains.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: false
split: none
