# @package _global_
# A convolutional head on a frozen trunk, whose features are cached. Quick, but with looser boxes.
defaults:
  - override /model: convolutional
  - override /loss: iou
  - override /optimizer: adamw
  - override /schedule: cosine

model:
  trunk: {drop_stages: auto}
  grid_size: auto
  boxes_per_cell: 1
  reach: 1.5
  freeze: true
  cached_views: auto
  trunk_rate: 0.1  # for freeze=false
data:
  image_size: auto
  batch_size: 8
metric:
  nms_iou: auto
optimizer:
  lr: 2.0e-3
  weight_decay: 0.2
trainer:
  max_epochs: auto
  check_val_every_n_epoch: 2
  gradient_clip_val: 10.0
