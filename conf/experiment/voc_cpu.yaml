# @package _global_
# VOC2007 on two CPU cores. One grid without anchors, but not the paper's network or loss.
defaults:
  - frozen
  - _self_
  - override /data: voc2007

model:
  trunk: {drop_stages: 0}
  head: {filters: 256}
  grid_size: 22
  cached_views: 6  # 17 GB in the run folder while it runs
data:
  image_size: 352
  batch_size: 16
  val_fraction: 0.0
trainer:
  max_epochs: 42
