# @package _global_
# realtime's recipe, sized for 07+12 and a GPU.
defaults:
  - realtime
  - _self_
  - override /data: voc

model:
  trunk_rate: 0.4
augment:
  size: 320
  zoom: 1.8
data:
  image_size: 288
  batch_size: 64
  val_fraction: 0.03
optimizer:
  lr: 2.0e-3
  weight_decay: 0.1
