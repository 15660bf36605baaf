# No scaling; the data set's usual split.
_target_: narxsweep.preprocessing.splitting.Preprocessing
scale: false
split: usual
