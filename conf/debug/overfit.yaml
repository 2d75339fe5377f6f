# @package _global_
# Learn one batch by heart. A sound model and loss score close to 1 on it.
defaults:
  - override /logger: csv

model:
  dropout: 0.0
  cached_views: 0
data:
  batch_size: 8
trainer:
  overfit_batches: 1
  max_epochs: 300
  check_val_every_n_epoch: 25
