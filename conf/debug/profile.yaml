# @package _global_
# Say where the time of 20 steps and a short validation goes.
defaults:
  - override /logger: csv

trainer:
  profiler:
    _target_: yolo_lightning.training.profiler.TimeSplit
  max_epochs: 1
  limit_train_batches: 20
  limit_val_batches: 2
  limit_test_batches: 1
  check_val_every_n_epoch: 1
