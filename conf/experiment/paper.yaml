# @package _global_
# The paper's setting, without any of the stabilisers that the defaults add.
defaults:
  - override /model: yolo
  - override /data: voc

allow_scratch: false
model:
  batch_norm: false
  calm_start: false
data:
  image_size: 448
  batch_size: 64
  val_fraction: 0.0
trainer:
  max_epochs: 135
  gradient_clip_val: null
