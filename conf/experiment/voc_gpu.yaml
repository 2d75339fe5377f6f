# @package _global_
# voc_cpu at full size, on 07+12 with the trunk trained too. It has not been run.
defaults:
  - frozen
  - _self_
  - override /data: voc

model:
  trunk: {drop_stages: 0}
  head: {filters: 256}
  grid_size: 28
  freeze: false
  trunk_rate: 0.05
  cached_views: 0
data:
  image_size: 448
  batch_size: 64
trainer:
  max_epochs: 60
