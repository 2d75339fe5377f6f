# @package _global_
# Print the layers and their shapes, and try one step.
defaults:
  - override /logger: csv

callbacks:
  layer_table:
    _target_: yolo_lightning.training.callbacks.LayerTable
model:
  cached_views: 0
data:
  batch_size: 2
trainer:
  fast_dev_run: true
